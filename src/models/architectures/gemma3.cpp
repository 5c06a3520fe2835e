#include <cmath>

#include "models/decoder.h"
#include "models/rope.h"

namespace dunnock::models {
namespace {

float attention_scale(Reader& reader, Description& model) {
  // llama.cpp's converter drops this setting. Only the 27B model, known by its depth, differs from its head width.
  const Attention& first = attention(model.layers[0]);
  const std::size_t usual = model.layers.size() == 62 ? model.embedding.columns / first.heads : first.head_width;
  const float scalar = reader.number({"query_pre_attn_scalar"}, static_cast<float>(usual));
  return reader.number({.gguf = "attention.scale"}, inverse_root(scalar));
}

/// Every this many layers, one sees the whole context.
std::size_t window_period(Reader& reader) {
  const auto* pattern = reader.metadata("attention.sliding_window_pattern");
  const bool is_period = pattern != nullptr && !pattern->is_array();
  return reader.size({"sliding_window_pattern", is_period ? "attention.sliding_window_pattern" : ""}, 6);
}

}  // namespace

/// Gemma 3's language model: norms around both halves of a layer, and mostly sliding windows with their own rotation.
Description gemma3(Reader& reader) {
  reader.assume(R"({"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
                    "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
                    "max_position_embeddings": 131072, "rope_theta": 1e6, "tie_word_embeddings": true})");
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model = read_decoder(reader, {.qkv_bias = bias,
                                            .output_bias = bias,
                                            .head_norms = true,
                                            .after_norms = true,
                                            .norm_offset = 1,
                                            .activation = Activation::gelu_tanh,
                                            .rope_by_layer_type = true});
  model.embedding_scale = std::sqrt(static_cast<float>(model.embedding.columns));

  const std::size_t period = window_period(reader);
  read_windows(reader, model, [&](std::size_t layer) { return (layer + 1) % period != 0; });
  const Rope window_rope = read_window_rope(reader, attention(model.layers[0]).head_width);
  const float scale = attention_scale(reader, model);
  for (Layer& layer : model.layers) {
    attention(layer).scale = scale;
    if (attention(layer).window != 0) attention(layer).rope = window_rope;
  }
  return model;
}

}  // namespace dunnock::models
