#include "models/decoder.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "base/fail.h"
#include "dunnock/token.h"
#include "models/rope.h"

namespace dunnock::models {
namespace {

const Name heads_name = {"num_attention_heads", "attention.head_count"};
const Name kv_heads_name = {"num_key_value_heads", "attention.head_count_kv"};

/// Reads the layers, which all have the same sizes.
class LayerReader {
 public:
  LayerReader(Reader& reader, const DecoderStyle& style)
      : reader_(reader),
        style_(style),
        width_(reader.size({"hidden_size", "embedding_length"})),
        hidden_(reader.size({"intermediate_size", "feed_forward_length"})),
        heads_(reader.size(heads_name)),
        kv_heads_(reader.size(kv_heads_name, heads_)),
        head_width_(reader.size({"head_dim", "attention.key_length"}, std::max<std::size_t>(width_ / heads_, 1))),
        epsilon_(reader.number({"rms_norm_eps", "attention.layer_norm_rms_epsilon"}, 1e-6F)) {
    if (heads_ % kv_heads_ != 0) {
      reader.reject(kv_heads_name, fmt::format("is {}, which does not divide the {} heads", kv_heads_, heads_));
    }
    if (const Name name = {.gguf = "attention.value_length"}; reader.size(name, head_width_) != head_width_) {
      reader.reject(name, "differs from the key length, which is not supported", ErrorKind::unsupported);
    }
  }

  std::size_t width() const { return width_; }
  std::size_t head_width() const { return head_width_; }

  Norm norm(const Name& name, std::size_t size) const {
    return {.weight = reader_.vector(name / "weight", size, style_.norm_offset), .epsilon = epsilon_};
  }

  Layer layer(std::size_t index) const {
    const Name at = Name{"layers", "blk"} / std::to_string(index).c_str();
    Layer layer = {.before_mixer = norm(at / Name{"input_layernorm", "attn_norm"}, width_), .mixer = attention(at)};
    if (style_.after_norms) {
      layer.after_mixer = norm(at / Name{"post_attention_layernorm", "post_attention_norm"}, width_);
      layer.before_feed_forward = norm(at / Name{"pre_feedforward_layernorm", "ffn_norm"}, width_);
      layer.after_feed_forward = norm(at / Name{"post_feedforward_layernorm", "post_ffw_norm"}, width_);
    } else {
      layer.before_feed_forward = norm(at / Name{"post_attention_layernorm", "ffn_norm"}, width_);
    }
    layer.feed_forward = feed_forward(at);
    return layer;
  }

 private:
  Attention attention(const Name& at) const {
    Attention result = {.heads = heads_, .kv_heads = kv_heads_, .head_width = head_width_};
    result.scale = inverse_root(static_cast<double>(head_width_));
    const std::size_t queries = heads_ * head_width_;
    const std::size_t keys = kv_heads_ * head_width_;
    const LinearOptions plain = {.bias = style_.qkv_bias};
    const Name fused = at / Name{"self_attn.qkv_proj", "attn_qkv"};
    if (reader_.is_gguf() ? reader_.has_tensor(fused / "weight") : style_.fused) {
      const Linear all = reader_.linear(fused, queries + 2 * keys, width_, plain);
      result.query = slice(all, 0, queries);
      result.key = slice(all, queries, keys);
      result.value = slice(all, queries + keys, keys);
    } else {
      const LinearOptions rotated = {.bias = style_.qkv_bias, .interleave = style_.interleaved_gguf ? head_width_ : 0};
      result.query = reader_.linear(at / Name{"self_attn.q_proj", "attn_q"}, queries, width_, rotated);
      result.key = reader_.linear(at / Name{"self_attn.k_proj", "attn_k"}, keys, width_, rotated);
      result.value = reader_.linear(at / Name{"self_attn.v_proj", "attn_v"}, keys, width_, plain);
    }
    result.output =
        reader_.linear(at / Name{"self_attn.o_proj", "attn_output"}, width_, queries, {.bias = style_.output_bias});
    if (style_.head_norms) {
      result.query_norm = norm(at / Name{"self_attn.q_norm", "attn_q_norm"}, head_width_);
      result.key_norm = norm(at / Name{"self_attn.k_norm", "attn_k_norm"}, head_width_);
    }
    return result;
  }

  FeedForward feed_forward(const Name& at) const {
    FeedForward result = {.activation = style_.activation};
    const LinearOptions options = {.bias = style_.feed_forward_bias};
    if (style_.fused) {
      const Linear both = reader_.linear(at / Name{"mlp.gate_up_proj", "ffn_up"}, 2 * hidden_, width_, options);
      result.gate = slice(both, 0, hidden_);
      result.up = slice(both, hidden_, hidden_);
    } else {
      result.gate = reader_.linear(at / Name{"mlp.gate_proj", "ffn_gate"}, hidden_, width_, options);
      result.up = reader_.linear(at / Name{"mlp.up_proj", "ffn_up"}, hidden_, width_, options);
    }
    result.down = reader_.linear(at / Name{"mlp.down_proj", "ffn_down"}, width_, hidden_, options);
    return result;
  }

  Reader& reader_;
  const DecoderStyle& style_;
  std::size_t width_;
  std::size_t hidden_;
  std::size_t heads_;
  std::size_t kv_heads_;
  std::size_t head_width_;
  float epsilon_;
};

}  // namespace

Description read_decoder(Reader& reader, const DecoderStyle& style) {
  require_activation(reader, style.activation == Activation::silu ? "hidden_act" : "hidden_activation",
                     style.activation);
  const LayerReader layers(reader, style);
  Description model = {.embedding = read_embedding(reader, "embed_tokens.weight", layers.width())};
  const std::size_t count = reader.size({"num_hidden_layers", "block_count"});
  for (std::size_t i = 0; i < count; ++i) model.layers.push_back(layers.layer(i));
  model.final_norm = layers.norm({"norm", "output_norm"}, layers.width());
  model.head = reader.head(model.embedding);

  auto [rope, context] =
      read_rope(reader, {.head_width = layers.head_width(),
                         .trained_context = reader.size({"max_position_embeddings", "context_length"}, 0),
                         .partial = style.partial_rope,
                         .by_layer_type = style.rope_by_layer_type});
  if (style.interleaved_gguf && reader.is_gguf()) rope.pairing = Rope::Pairing::adjacent;
  for (Layer& layer : model.layers) attention(layer).rope = rope;
  model.trained_context = context;
  return model;
}

void read_windows(Reader& reader, Description& model, const std::function<bool(std::size_t layer)>& slides) {
  const Name list = {"layer_types", "attention.sliding_window_pattern"};
  const std::size_t count = model.layers.size();
  std::vector<bool> sliding(count);
  for (std::size_t i = 0; i < count; ++i) sliding[i] = slides(i);
  sliding = reader.layer_flags(list, count, "full_attention", "sliding_attention").value_or(sliding);
  if (std::find(sliding.begin(), sliding.end(), true) == sliding.end()) return;

  const std::size_t window = reader.size({"sliding_window", "attention.sliding_window"}, 0);
  if (window == 0) return;
  reader.note_flags(list.gguf, sliding);
  for (std::size_t i = 0; i < count; ++i) attention(model.layers[i]).window = sliding[i] ? window : 0;
}

void read_upper_windows(Reader& reader, Description& model) {
  reader.assume(R"({"sliding_window": 4096, "max_window_layers": 28})");
  const bool used = reader.flag({"use_sliding_window"}, false);
  const std::size_t first = reader.size({"max_window_layers"}, 0);
  read_windows(reader, model, [&](std::size_t layer) { return used && layer >= first; });
}

formats::Matrix read_embedding(Reader& reader, const char* name, std::size_t width) {
  Name tensor = {name, "token_embd.weight"};
  // Of two tied tensors, safetensors' own save_model keeps the one whose name sorts first.
  if (const Name head = {"lm_head.weight", tensor.gguf};
      !reader.has_tensor(tensor) && reader.has_tensor(head) && reader.flag({"tie_word_embeddings"}, false)) {
    tensor = head;
  }
  // A GGUF's own vocab_size may count rows that its converter cut off.
  const std::size_t rows = reader.is_gguf() ? reader.rows(tensor) : reader.size({"vocab_size"}, reader.rows(tensor));
  if (rows == 0 || rows > std::numeric_limits<Token>::max()) {
    reader.reject({"vocab_size", "vocab_size"}, fmt::format("cannot be {}", rows));
  }
  return reader.matrix(tensor, rows, width);
}

void require_activation(const Reader& reader, std::string_view key, Activation activation) {
  if (activation == Activation::silu) {
    reader.require_one_of(key, {"silu", "swish"});
  } else {
    reader.require_one_of(key, {"gelu_pytorch_tanh", "gelu_new", "gelu_fast"});
  }
}

float inverse_root(double width) { return static_cast<float>(1 / std::sqrt(width)); }

}  // namespace dunnock::models
