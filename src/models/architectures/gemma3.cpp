#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>

#include "models/layer_reader.h"
#include "models/rope.h"

namespace dunnock::models {
namespace {

/// What one of Google's models has, and a GGUF of it may not say.
struct Published {
  std::size_t width = 0;
  std::size_t depth = 0;
  float rope_factor = 1;
  bool scales_by_width = false;  ///< Queries are scaled as if the heads shared out the width, and not by their own.
};

/// A model that was made from one of them keeps its width, or at least its depth.
Published published_model(Reader& reader) {
  static constexpr auto all =
      std::to_array<Published>({{640, 18}, {1152, 26}, {2560, 34, 8}, {3840, 48, 8}, {5376, 62, 8, true}});
  for (const Published& model : all) {
    if (model.width == reader.size(width_name)) return model;
  }
  for (const Published& model : all) {
    if (model.depth == read_layer_count(reader)) return model;
  }
  return {};
}

/// Ollama's files have other keys for the bases, or none.
void assume_bases(Reader& reader) {
  const auto base = [&](std::string_view key, double published) {
    const auto* value = reader.metadata(key);
    return value != nullptr ? value->as_double() : published;
  };
  reader.assume_in_gguf("rope.freq_base", base("rope.global.freq_base", 1e6));
  reader.assume_in_gguf("rope.freq_base_swa", base("rope.local.freq_base", 1e4));
}

/// llama.cpp's converter drops `query_pre_attn_scalar`.
float attention_scale(Reader& reader, Description& model, const Published& published) {
  const Attention& first = attention(model.layers[0]);
  const std::size_t usual = published.scales_by_width ? model.embedding.columns / first.heads : first.head_width;
  const float scalar = reader.number({"query_pre_attn_scalar"}, static_cast<float>(usual));
  return reader.number({.gguf = "attention.scale"}, inverse_root(scalar));
}

/// Every this many layers, one sees the whole context.
std::size_t window_period(Reader& reader) {
  const auto* pattern = reader.metadata(window_layers_name.gguf);
  const bool is_period = pattern != nullptr && !pattern->is_array();
  return reader.size({"sliding_window_pattern", is_period ? window_layers_name.gguf : ""}, 6);
}

/// EmbeddingGemma, which a GGUF knows as an architecture of its own.
bool read_bidirectional(Reader& reader) {
  constexpr std::string_view gguf_name = "gemma-embedding";
  reader.accept(bidirectional_name);
  if (!reader.flag(bidirectional_name, reader.architecture() == gguf_name)) return false;
  reader.set_architecture(gguf_name);
  reader.drop_head();
  return true;
}

}  // namespace

/// Gemma 3's language model: norms around both halves of a layer, and mostly sliding windows with their own rotation.
Description gemma3(Reader& reader) {
  reader.assume(R"({"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
                    "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
                    "max_position_embeddings": 131072, "rope_theta": 1e6, "tie_word_embeddings": true})");
  const bool bidirectional = read_bidirectional(reader);
  const Published published = published_model(reader);
  assume_bases(reader);
  // Ollama's converter leaves out the scaling, and writes Gemma 2's cap on logits, which nothing applies.
  const bool from_ollama = reader.is_gguf() && reader.metadata("rope.freq_base") == nullptr;
  const auto* cap = reader.metadata(logit_cap_name.gguf);
  if (from_ollama && cap != nullptr && cap->as_double() == 30) reader.accept(logit_cap_name);
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model = read_decoder(reader, {.qkv_bias = bias,
                                            .output_bias = bias,
                                            .head_norms = true,
                                            .after_norms = true,
                                            .norm_offset = 1,
                                            .activation = Activation::gelu_tanh,
                                            .rope_by_layer_type = true,
                                            .unstated_rope_factor = from_ollama ? published.rope_factor : 1});
  model.bidirectional = bidirectional;
  model.embedding_scale = std::sqrt(static_cast<float>(model.embedding.columns));

  read_windows(reader, model, all_but_every(window_period(reader), model.layers.size()));
  const Rope window_rope = read_window_rope(reader, attention(model.layers[0]).head_width);
  const float scale = attention_scale(reader, model, published);
  for (Layer& layer : model.layers) {
    attention(layer).scale = scale;
    if (attention(layer).window != 0) attention(layer).rope = window_rope;
  }
  return model;
}

}  // namespace dunnock::models
