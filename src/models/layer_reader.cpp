#include "models/layer_reader.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/fail.h"

namespace dunnock::models {

Name layer_name(std::size_t index) { return Name{"layers", "blk"} / index; }

std::size_t read_layer_count(Reader& reader, const Name& name) {
  const std::size_t count = reader.size(name);
  if (count > Reader::max_layers) {
    reader.reject(name, fmt::format("is {}, more than the limit of {}", count, Reader::max_layers));
  }
  return count;
}

Heads read_heads(Reader& reader, std::size_t kv_count, const std::string& gguf_suffix) {
  const std::size_t count = reader.size(heads_name);
  const std::size_t usual = std::max<std::size_t>(reader.size(width_name) / count, 1);
  const std::size_t width = reader.size({"head_dim", "attention.key_length" + gguf_suffix}, usual);
  if (kv_count == 0 || count % kv_count != 0) {
    reader.reject(kv_heads_name, fmt::format("is {}, which does not divide the {} heads", kv_count, count));
  }
  if (const Name name = {.gguf = "attention.value_length" + gguf_suffix}; reader.size(name, width) != width) {
    reader.unsupported(name, "differs from the key length");
  }
  return {count, kv_count, width};
}

Heads read_even_heads(Reader& reader, const Name& count, std::size_t width) {
  const std::size_t heads = reader.size(count);
  if (width % heads == 0) return {heads, heads, width / heads};
  reader.reject(count, fmt::format("is {}, which does not divide the width of {}", heads, width));
}

Attention attention_with(const Heads& heads) {
  const float scale = inverse_root(static_cast<double>(heads.width));
  return {.heads = heads.count, .kv_heads = heads.kv_count, .head_width = heads.width, .scale = scale};
}

void split_qkv(const Linear& fused, Attention& attention) {
  const std::size_t keys = attention.kv_heads * attention.head_width;
  const std::size_t queries = fused.weight.rows - 2 * keys;
  attention.query = slice(fused, 0, queries);
  attention.key = slice(fused, queries, keys);
  attention.value = slice(fused, queries + keys, keys);
}

Convolution read_convolution(Reader& reader, const Name& name, const Name& size, std::size_t channels) {
  const std::size_t taps = reader.size(size);
  if (taps < 2) reader.reject(size, "must be at least 2");
  return {taps, transposed(reader.taps(name / "weight", channels, taps).values(), channels)};
}

LayerReader::LayerReader(Reader& reader, const DecoderStyle& style)
    : reader_(reader),
      style_(style),
      width_(reader.size(width_name)),
      epsilon_(reader.number({"rms_norm_eps", "attention.layer_norm_rms_epsilon"}, 1e-6F)) {
  require_activation(reader, style.activation == Activation::silu ? "hidden_act" : "hidden_activation",
                     style.activation);
}

Description LayerReader::ends() const {
  Description model = {.embedding = read_embedding(reader_, "embed_tokens.weight", width_)};
  model.final_norm = norm({"norm", "output_norm"}, width_);
  model.head = reader_.head(model.embedding);
  return model;
}

Layer LayerReader::layer(std::size_t index, Mixer mixer, std::optional<std::size_t> hidden) const {
  const Name at = layer_name(index);
  Layer layer = {.before_mixer = norm(at / Name{"input_layernorm", "attn_norm"}, width_), .mixer = std::move(mixer)};
  if (style_.after_norms) {
    layer.after_mixer = norm(at / Name{"post_attention_layernorm", "post_attention_norm"}, width_);
    layer.before_feed_forward = norm(at / Name{"pre_feedforward_layernorm", "ffn_norm"}, width_);
    layer.after_feed_forward = norm(at / Name{"post_feedforward_layernorm", "post_ffw_norm"}, width_);
  } else {
    layer.before_feed_forward = norm(at / Name{"post_attention_layernorm", style_.gguf_second_norm}, width_);
  }
  if (hidden) layer.feed_forward = feed_forward(at, *hidden);
  return layer;
}

Attention LayerReader::attention(std::size_t index, const Heads& heads, std::optional<std::size_t> kv_source) const {
  const Name at = layer_name(index);
  Attention result = attention_with(heads);
  result.gated = style_.gated;
  result.kv_source = kv_source;
  const std::size_t queries = heads.count * heads.width * (style_.gated ? 2 : 1);
  const std::size_t keys = heads.kv_count * heads.width;
  const LinearOptions plain = {.bias = style_.qkv_bias};
  const LinearOptions rotated = {.bias = style_.qkv_bias, .interleave = style_.interleaved_gguf ? heads.width : 0};
  const Name query = {"self_attn.q_proj", "attn_q"};
  const Name key = {"self_attn.k_proj", "attn_k"};
  const Name value = {"self_attn.v_proj", "attn_v"};
  const Name fused = at / Name{"self_attn.qkv_proj", "attn_qkv"};
  if (reader_.is_gguf() ? reader_.has_tensor(fused / "weight") : style_.fused) {
    split_qkv(reader_.linear(fused, queries + 2 * keys, width_, plain), result);
    reader_.note_name(at / query / "weight", result.query.weight, rotated.interleave);
    reader_.note_name(at / key / "weight", result.key.weight, rotated.interleave);
    reader_.note_name(at / value / "weight", result.value.weight);
  } else {
    result.query = reader_.linear(at / query, queries, width_, rotated);
    if (!kv_source) {
      result.key = reader_.linear(at / key, keys, width_, rotated);
      result.value = heads.keys_are_values ? result.key : reader_.linear(at / value, keys, width_, plain);
    }
  }
  result.output = reader_.linear(at / Name{"self_attn.o_proj", "attn_output"}, width_, heads.count * heads.width,
                                 {.bias = style_.output_bias});
  if (style_.head_norms) {
    result.query_norm = norm(at / Name{"self_attn.q_norm", "attn_q_norm"}, heads.width);
    if (!kv_source) result.key_norm = norm(at / Name{"self_attn.k_norm", "attn_k_norm"}, heads.width);
  }
  return result;
}

FeedForward LayerReader::feed_forward(const Name& at, std::size_t hidden) const {
  FeedForward result = {.activation = style_.activation};
  const LinearOptions options = {.bias = style_.feed_forward_bias};
  if (style_.fused) {
    const Linear both = reader_.linear(at / Name{"mlp.gate_up_proj", "ffn_up"}, 2 * hidden, width_, options);
    result.gate = slice(both, 0, hidden);
    result.up = slice(both, hidden, hidden);
  } else {
    result.gate = reader_.linear(at / Name{"mlp.gate_proj", "ffn_gate"}, hidden, width_, options);
    result.up = reader_.linear(at / Name{"mlp.up_proj", "ffn_up"}, hidden, width_, options);
  }
  result.down = reader_.linear(at / Name{"mlp.down_proj", "ffn_down"}, width_, hidden, options);
  return result;
}

}  // namespace dunnock::models
