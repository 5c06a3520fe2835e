#pragma once

#include <cstddef>
#include <optional>
#include <variant>
#include <vector>

#include "formats/matrix.h"

// A model as plain data: what an architecture's file makes, and all that a backend knows.
namespace dunnock::models {

struct Linear {
  formats::Matrix weight = {};   ///< [outputs, inputs]
  std::vector<float> bias = {};  ///< [outputs], or empty
};

struct Norm {
  enum class Kind { rms, layer };

  Kind kind = Kind::rms;
  std::vector<float> weight = {};  ///< The factor itself: Gemma's 1 is already added.
  std::vector<float> bias = {};    ///< Or empty.
  float epsilon = 0;
};

/// Rotates the first `2 * frequencies.size()` values of each head, pair `i` by `position * frequencies[i]`.
struct Rope {
  enum class Pairing {
    halves,    ///< Value i with value i + frequencies.size(), as in transformers.
    adjacent,  ///< Value 2i with value 2i + 1, as in a Llama GGUF.
  };

  Pairing pairing = Pairing::halves;
  std::vector<float> frequencies = {};
  float scale = 1;  ///< Multiplies the sine and the cosine.

  bool operator==(const Rope&) const = default;
};

struct Attention {
  std::size_t heads = 0;
  std::size_t kv_heads = 0;
  std::size_t head_width = 0;
  Linear query = {};                    ///< [heads * head_width, width]
  Linear key = {};                      ///< [kv_heads * head_width, width]
  Linear value = {};                    ///< [kv_heads * head_width, width]
  Linear output = {};                   ///< [width, heads * head_width]
  std::optional<Norm> query_norm = {};  ///< [head_width], on each head before the rotation
  std::optional<Norm> key_norm = {};
  std::optional<Rope> rope = {};
  float scale = 1;         ///< Multiplies the scores.
  std::size_t window = 0;  ///< How many tokens a token sees, itself included. 0 is all.
};

enum class Activation { silu, gelu_tanh };

/// down(activation(gate(x)) * up(x)), or down(activation(up(x))) without a gate.
struct FeedForward {
  std::optional<Linear> gate = {};  ///< [hidden, width]
  Linear up = {};                   ///< [hidden, width]
  Linear down = {};                 ///< [width, hidden]
  Activation activation = Activation::silu;
};

/// What mixes information between positions.
using Mixer = std::variant<Attention>;

/// x += residual_scale * after_mixer(mixer(before_mixer(x))), and then the same with the feed-forward network.
struct Layer {
  Norm before_mixer = {};
  Mixer mixer = {};
  std::optional<Norm> after_mixer = {};
  Norm before_feed_forward = {};
  FeedForward feed_forward = {};
  std::optional<Norm> after_feed_forward = {};
  float residual_scale = 1;
};

struct Description {
  std::size_t trained_context = 0;  ///< 0 where the model states none.
  formats::Matrix embedding = {};   ///< [vocabulary, width]
  float embedding_scale = 1;
  std::optional<formats::Matrix> position_embedding = {};  ///< [trained_context, width]
  std::vector<Layer> layers = {};
  Norm final_norm = {};
  std::optional<formats::Matrix> head = {};  ///< [vocabulary, width]. Without one, the embedding serves.
  float logit_scale = 1;
};

}  // namespace dunnock::models
