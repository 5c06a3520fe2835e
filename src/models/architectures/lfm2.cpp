#include <algorithm>

#include "models/families.h"
#include "models/layer_reader.h"
#include "models/rope.h"

namespace dunnock::models {
namespace {

std::size_t hidden_width(Reader& reader) {
  std::size_t hidden = reader.size(reader.config("block_ff_dim") ? Name{"block_ff_dim"} : hidden_name);
  if (reader.flag({"block_auto_adjust_ff_dim"}, false)) {
    hidden = 2 * hidden / 3;
    if (const auto multiplier = reader.config("block_ffn_dim_multiplier")) {
      const std::size_t unit = reader.size({"block_multiple_of"});
      reader.number({"block_ffn_dim_multiplier"});  // Only to check it: a float could give another width.
      const double scaled = multiplier->as_double() * static_cast<double>(hidden);
      hidden = (static_cast<std::size_t>(std::clamp<double>(scaled, 1, Reader::max_size)) + unit - 1) / unit * unit;
    }
  }
  return reader.size({.gguf = hidden_name.gguf}, hidden);
}

/// 0 for a layer with a convolution, as in a GGUF.
std::vector<std::size_t> kv_heads_of_layers(Reader& reader, std::size_t count) {
  std::vector<std::size_t> kv_heads = reader.layer_sizes(kv_heads_name, count);
  auto attends = reader.layer_flags({"layer_types"}, count, "conv", "full_attention");
  if (const auto listed = reader.config("full_attn_idxs"); listed && !attends) {
    attends.emplace(count);
    for (const base::Json& item : listed->items()) {
      if (const auto index = item.as<std::size_t>(); index < count) (*attends)[index] = true;
    }
  }
  for (std::size_t i = 0; attends && i < count; ++i) kv_heads[i] = (*attends)[i] ? kv_heads[i] : 0;
  reader.note_list(kv_heads_name.gguf, kv_heads);
  return kv_heads;
}

ShortConvolution read_short_convolution(Reader& reader, const Name& at, std::size_t width) {
  const LinearOptions options = {.bias = reader.flag({"conv_bias"}, false)};
  ShortConvolution mixer = {
      reader.linear(at / "in_proj", 3 * width, width, options),
      read_convolution(reader, at / "conv", {"conv_L_cache", "shortconv.l_cache"}, width),
      reader.linear(at / "out_proj", width, width, options),
  };
  if (!mixer.input.bias.empty()) mixer.convolution.bias = reader.vector(at / "conv.bias", width);
  return mixer;
}

}  // namespace

Description read_lfm2(Reader& reader, std::size_t dense_layers) {
  reader.assume(R"({"num_key_value_heads": 8, "max_position_embeddings": 128000, "rope_theta": 1e6, "conv_L_cache": 3,
                    "block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1, "block_multiple_of": 256})");
  reader.assume(reader.flag({"tie_embedding"}, true) ? R"({"tie_word_embeddings": true})" : "{}");
  reader.assume_in_gguf("rope.freq_base", 1e6);
  const std::size_t width = reader.size(width_name);
  const std::size_t hidden = hidden_width(reader);
  const float epsilon = reader.number({"norm_eps", "attention.layer_norm_rms_epsilon"}, 1e-5F);
  const auto norm = [&](const Name& name, std::size_t size) { return reader.rms_norm(name, size, epsilon); };
  const std::size_t head_width = read_heads(reader, 1).width;
  const ScaledRope scaled = read_rope(reader, {head_width, reader.size(context_name, 0)});
  const auto read_attention = [&](const Name& at, const Heads& heads) {
    Attention mixer = attention_with(heads);
    mixer.query = reader.linear(at / Name{"self_attn.q_proj", "attn_q"}, heads.count * head_width, width);
    mixer.key = reader.linear(at / Name{"self_attn.k_proj", "attn_k"}, heads.kv_count * head_width, width);
    mixer.value = reader.linear(at / Name{"self_attn.v_proj", "attn_v"}, heads.kv_count * head_width, width);
    mixer.output = reader.linear(at / Name{"self_attn.out_proj", "attn_output"}, width, heads.count * head_width);
    mixer.query_norm = norm(at / Name{"self_attn.q_layernorm", "attn_q_norm"}, head_width);
    mixer.key_norm = norm(at / Name{"self_attn.k_layernorm", "attn_k_norm"}, head_width);
    mixer.rope = scaled.rope;
    return mixer;
  };

  Description model = {.trained_context = scaled.context,
                       .embedding = read_embedding(reader, "embed_tokens.weight", width)};
  for (const std::size_t kv_heads : kv_heads_of_layers(reader, read_layer_count(reader))) {
    const Name at = layer_name(model.layers.size());
    model.layers.push_back({
        .before_mixer = norm(at / Name{"operator_norm", "attn_norm"}, width),
        .mixer = kv_heads != 0 ? Mixer(read_attention(at, read_heads(reader, kv_heads)))
                               : read_short_convolution(reader, at / Name{"conv", "shortconv"}, width),
        .before_feed_forward = norm(at / "ffn_norm", width),
    });
    if (model.layers.size() > dense_layers) continue;
    model.layers.back().feed_forward = {reader.linear(at / Name{"feed_forward.w1", "ffn_gate"}, hidden, width),
                                        reader.linear(at / Name{"feed_forward.w3", "ffn_up"}, hidden, width),
                                        reader.linear(at / Name{"feed_forward.w2", "ffn_down"}, width, hidden)};
  }
  model.final_norm = norm({"embedding_norm", "token_embd_norm"}, width);
  model.head = reader.head(model.embedding);
  return model;
}

/// Gated short convolutions in most layers, and attention with a norm on each head in the others.
Description lfm2(Reader& reader) { return read_lfm2(reader, Reader::max_layers); }

}  // namespace dunnock::models
