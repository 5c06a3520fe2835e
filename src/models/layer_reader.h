#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "models/decoder.h"

// The parts of `read_decoder`, for architectures whose layers differ from each other.
namespace dunnock::models {

inline const Name width_name = {"hidden_size", "embedding_length"};
inline const Name hidden_name = {"intermediate_size", "feed_forward_length"};
inline const Name layers_name = {"num_hidden_layers", "block_count"};
inline const Name heads_name = {"num_attention_heads", "attention.head_count"};
inline const Name kv_heads_name = {"num_key_value_heads", "attention.head_count_kv"};
inline const Name context_name = {"max_position_embeddings", "context_length"};
inline const Name window_name = {"sliding_window", "attention.sliding_window"};
inline const Name window_layers_name = {"layer_types", "attention.sliding_window_pattern"};

// These are refused unless the architecture accepts them.
inline const Name per_layer_name = {"per_layer_config"};
inline const Name bidirectional_name = {"use_bidirectional_attention"};
inline const Name logit_cap_name = {"final_logit_softcapping", "final_logit_softcapping"};

struct Heads {
  std::size_t count = 0;
  std::size_t kv_count = 0;
  std::size_t width = 0;
  bool keys_are_values = false;  ///< One matrix gives both.
};

/// What the names of a layer's tensors start with.
Name layer_name(std::size_t index);

/// From 1 to `Reader::max_layers`.
std::size_t read_layer_count(Reader& reader, const Name& name = layers_name);

/// `gguf_suffix` follows a GGUF's keys for the width.
Heads read_heads(Reader& reader, std::size_t kv_count, const std::string& gguf_suffix = {});

/// Heads that share out `width` evenly, and each have keys of their own.
Heads read_even_heads(Reader& reader, const Name& count, std::size_t width);

/// With the usual scale, and no matrices or rotation yet.
Attention attention_with(const Heads& heads);

/// Takes query, key and value from one projection, in that order.
void split_qkv(const Linear& fused, Attention& attention);

/// NAME.weight, of the size that the setting `size` gives.
Convolution read_convolution(Reader& reader, const Name& name, const Name& size, std::size_t channels);

class LayerReader {
 public:
  LayerReader(Reader& reader, const DecoderStyle& style);

  std::size_t width() const { return width_; }
  float epsilon() const { return epsilon_; }

  /// The embedding, the final norm and the head.
  Description ends() const;
  Norm norm(const Name& name, std::size_t size) const {
    return reader_.rms_norm(name, size, epsilon_, style_.norm_offset);
  }
  /// With no rotation yet.
  Attention attention(std::size_t index, const Heads& heads, std::optional<std::size_t> kv_source = {}) const;
  /// Without `hidden`, it has no feed-forward network yet.
  Layer layer(std::size_t index, Mixer mixer, std::optional<std::size_t> hidden) const;

 private:
  FeedForward feed_forward(const Name& at, std::size_t hidden) const;

  Reader& reader_;
  DecoderStyle style_;
  std::size_t width_;
  float epsilon_;
};

}  // namespace dunnock::models
