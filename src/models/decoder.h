#pragma once

#include <cstddef>
#include <variant>
#include <vector>

#include "models/description.h"
#include "models/reader.h"

// What the architectures share. Most are Llama's decoder with a few changes.
namespace dunnock::models {

struct DecoderStyle {
  bool qkv_bias = false;
  bool output_bias = false;
  bool feed_forward_bias = false;
  bool fused = false;        ///< One matrix holds query, key and value, and one gate and up.
  bool head_norms = false;   ///< Each head's query and key are normalised.
  bool after_norms = false;  ///< The results of attention and of the feed-forward network are normalised too.
  bool gated = false;        ///< See Attention.
  float norm_offset = 0;     ///< What the model adds to its norms' stored weights.
  Activation activation = Activation::silu;
  bool partial_rope = false;        ///< See RopeOptions.
  bool rope_by_layer_type = false;  ///< See RopeOptions.
  float unstated_rope_factor = 1;   ///< See RopeOptions.
  bool interleaved_gguf = false;    ///< A GGUF reorders queries and keys so that rotated pairs are adjacent.
  const char* gguf_second_norm = "ffn_norm";
  bool routed = false;  ///< The layers have no feed-forward network, and the caller gives them experts.
};

/// RMS norms, grouped-query attention with RoPE in every layer, and a gated feed-forward network.
Description read_decoder(Reader& reader, const DecoderStyle& style);

/// `read_decoder` in Llama's own style, with the biases that the settings ask for.
Description read_llama_decoder(Reader& reader);

/// One flag for each layer, which is false in the last of every `period` layers.
std::vector<bool> all_but_every(std::size_t period, std::size_t layers);

/// Gives the model's sliding window, if it has one, to the layers that it lists. If it lists none, they are those of
/// `usual`, or all.
void read_windows(Reader& reader, Description& model, std::vector<bool> usual = {});

/// The windows of Qwen2 and Qwen3: off unless asked for, and then in the upper layers.
void read_upper_windows(Reader& reader, Description& model);

/// For a GGUF that may have lost its window. Within the shortest window that it can have had, results are the same
/// with and without it, so that is the context unless the user asks for more.
void limit_to_lost_window(const Reader& reader, Description& model, std::size_t window);

/// The token embedding, [vocabulary, width].
formats::Matrix read_embedding(Reader& reader, const char* name, std::size_t width);

/// Throws unless `key`, if set, is a name of `activation`. A GGUF can hold only its architecture's own.
void require_activation(const Reader& reader, std::string_view key, Activation activation);

/// The scale of attention scores for heads of this width.
float inverse_root(double width);

inline Attention& attention(Layer& layer) { return std::get<Attention>(layer.mixer); }

}  // namespace dunnock::models
