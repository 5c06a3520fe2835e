#include <algorithm>
#include <cstdint>
#include <utility>

#include "models/delta_net.h"
#include "models/families.h"
#include "models/rope.h"

namespace dunnock::models {
namespace {

/// Leaves out the vision tower, and the layers that predict further tokens, which a GGUF counts among the others.
std::size_t text_layers(Reader& reader) {
  const Name extra_name = {.gguf = "nextn_predict_layers"};
  const std::size_t all = read_layer_count(reader);
  const std::size_t extra = reader.size(extra_name, 0);
  if (extra >= all) reader.reject(extra_name, "leaves no layer");
  for (std::size_t i = all - extra; i < all; ++i) reader.skip({.gguf = layer_name(i).gguf + "."});
  reader.skip({"mtp.", "mtp."});
  reader.skip({"visual."});
  return all - extra;
}

std::vector<bool> recurrent_layers(Reader& reader, std::size_t count) {
  const Name list = {"layer_types", "attention.recurrent_layers"};
  const std::size_t period = reader.size({"full_attention_interval", "full_attention_interval"}, 4);
  const std::vector<bool> usual = all_but_every(period, count);
  std::vector<bool> recurrent = reader.layer_flags(list, count, "full_attention", "linear_attention").value_or(usual);
  if (recurrent == usual) return recurrent;
  reader.note_list(list.gguf, recurrent);
  // Older versions of llama.cpp know only the period.
  const auto first_attention = std::ranges::find(recurrent, false) - recurrent.begin();
  reader.note("full_attention_interval", static_cast<std::uint32_t>(first_attention + 1));
  return recurrent;
}

}  // namespace

Description read_qwen3_5(Reader& reader, std::optional<std::size_t> hidden) {
  reader.assume(R"({"num_key_value_heads": 4, "head_dim": 256, "partial_rotary_factor": 0.25,
                    "max_position_embeddings": 32768, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
                    "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32})");
  reader.assume_in_gguf("rope.freq_base", 1e7);
  reader.require_one_of("output_gate_type", {"swish", "silu"});
  const bool bias = reader.flag({"attention_bias"}, false);
  const LayerReader layers(reader, {.qkv_bias = bias,
                                    .output_bias = bias,
                                    .head_norms = true,
                                    .gated = true,
                                    .norm_offset = 1,
                                    .gguf_second_norm = "post_attention_norm"});
  // Ollama lists the heads of each layer, with 0 for a recurrent one.
  const std::size_t kv_heads = std::ranges::max(reader.layer_sizes(kv_heads_name, text_layers(reader)));
  reader.note(kv_heads_name.gguf, static_cast<std::uint32_t>(kv_heads));
  const Heads heads = read_heads(reader, kv_heads);
  ScaledRope scaled = read_rope(reader, {heads.width, reader.size(context_name, 0), true});
  scaled.rope.axes = read_rope_axes(reader, scaled.rope.frequencies.size(), {11, 11, 10});

  Description model = layers.ends();
  model.trained_context = scaled.context;
  for (const bool recurrent : recurrent_layers(reader, text_layers(reader))) {
    const std::size_t i = model.layers.size();
    Mixer mixer = recurrent ? Mixer(read_delta_net(reader, layers, layer_name(i))) : layers.attention(i, heads);
    Layer& layer = model.layers.emplace_back(layers.layer(i, std::move(mixer), hidden));
    if (!recurrent) attention(layer).rope = scaled.rope;
  }
  return model;
}

/// Gated DeltaNet in three layers of four, and in the others gated attention that rotates a part of each head.
Description qwen3_5(Reader& reader) { return read_qwen3_5(reader, reader.size(hidden_name)); }

}  // namespace dunnock::models
