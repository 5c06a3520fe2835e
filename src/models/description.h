#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "formats/matrix.h"

// A model as plain data: what an architecture's file makes, and all that a backend knows.
namespace dunnock::models {

/// Values beyond these are replaced by them.
struct Bounds {
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();

  bool operator==(const Bounds&) const = default;
};

struct Linear {
  formats::Matrix weight = {};   ///< [outputs, inputs]
  std::vector<float> bias = {};  ///< [outputs], or empty
  Bounds input_bounds = {};      ///< Only a tower has these two.
  Bounds output_bounds = {};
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
    quarters,  ///< As `halves`, within each half of the head. Only in a tower.
  };

  Pairing pairing = Pairing::halves;
  std::vector<float> frequencies = {};
  float scale = 1;  ///< Multiplies the sine and the cosine.
  /// Empty, or for each frequency the part of a picture's RopePosition that it follows: 0, 1 or 2.
  std::vector<std::uint8_t> axes = {};

  bool operator==(const Rope&) const = default;
};

/// Multiplies the query at a position by 1 + rate * log(1 + position / period), with the quotient rounded down.
struct QueryGrowth {
  float rate = 0;
  std::size_t period = 0;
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
  std::optional<Norm> value_norm = {};
  /// In `query`, each head's rows are followed by as many of a gate, whose sigmoid multiplies the head's result.
  bool gated = false;
  /// The earlier layer whose keys and values serve, with the same heads and window. `key` and `value` are then empty.
  std::optional<std::size_t> kv_source = {};
  std::vector<float> sinks = {};  ///< [heads], or empty. The score of one more position, whose value is 0.
  QueryGrowth query_growth = {};
};

/// Each channel becomes a weighted sum of its own last `size` values.
struct Convolution {
  std::size_t size = 0;
  std::vector<float> taps = {};  ///< [size, channels], the oldest first
  std::vector<float> bias = {};  ///< [channels], or empty

  std::size_t channels() const { return taps.size() / size; }
};

/// output(c * convolution(b * x)), where `input` gives b, c and x.
struct ShortConvolution {
  Linear input = {};  ///< [3 * width, width]
  Convolution convolution = {};
  Linear output = {};  ///< [width, width]
};

/// Gated DeltaNet. Each value head keeps a matrix that maps keys to values. A token fades it, corrects it towards the
/// token's own value, and reads it with the query.
struct DeltaNet {
  std::size_t key_heads = 0;
  std::size_t value_heads = 0;
  std::size_t key_width = 0;
  std::size_t value_width = 0;
  /// Value head h goes with key head `h % key_heads`, as in a GGUF. Otherwise neighbours share one.
  bool tiled = false;
  Linear input = {};                  ///< Every head's query, then key, then value, before the convolution.
  Linear gate = {};                   ///< [value_heads * value_width, width]
  Linear strength = {};               ///< [value_heads, width]. Its sigmoid is the share of the correction made.
  Linear step = {};                   ///< [value_heads, width]
  std::vector<float> step_bias = {};  ///< [value_heads]
  std::vector<float> rates = {};      ///< [value_heads]. A matrix fades by exp(rate * softplus(step + step_bias)).
  Convolution convolution = {};
  Norm norm = {};      ///< [value_width], on each head's result before the gate
  Linear output = {};  ///< [width, value_heads * value_width]
};

enum class Activation {
  silu,
  gelu_tanh,
  gelu,
  /// In gpt-oss's experts: g * sigmoid(1.702 * g) * (up + 1), with the gate g cut off at 7, and up at -7 and 7.
  clamped_silu,
};

/// down(activation(gate(x)) * up(x)), or down(activation(up(x))) without a gate.
struct FeedForward {
  std::optional<Linear> gate = {};  ///< [hidden, width]
  Linear up = {};                   ///< [hidden, width]
  Linear down = {};                 ///< [width, hidden]
  Activation activation = Activation::silu;
};

/// Picks a token's experts and weighs them. Of two with equal scores, the one with the lower index comes first.
struct Router {
  enum class Scoring { softmax, sigmoid };

  Linear linear = {};      ///< [experts, width]
  std::size_t chosen = 0;  ///< For each token.
  Scoring scoring = Scoring::softmax;
  std::vector<float> choice_bias = {};  ///< [experts], or empty. Added to sigmoids for the choice, not for the weights.
  bool normalize = true;                ///< The chosen scores are divided by their sum.
  std::vector<float> scales = {};       ///< [experts]. Each multiplies its expert's weight at the end.
};

/// Where the router, the experts and the shared expert each have norms of their own.
struct ExpertNorms {
  Norm before_router = {};
  Norm before = {};
  Norm after = {};  ///< On the weighted sum.
  Norm after_shared = {};
};

/// The weighted sum of the feed-forward networks that the router picks. They are gated and have equal sizes, and
/// their gates, their ups and their downs are each all quantized or all floats.
struct Experts {
  Router router = {};
  std::vector<FeedForward> networks = {};
  std::optional<Linear> shared_gate = {};  ///< [1, width]. Its sigmoid multiplies the shared expert's result.
  std::optional<ExpertNorms> norms = {};
};

/// What mixes information between positions.
using Mixer = std::variant<Attention, ShortConvolution, DeltaNet>;

/// x += norm(output(activation(gate(x)) * the layer's part of LayerEmbedding)), with the feed-forward activation.
struct LayerInput {
  Linear gate = {};    ///< [part, width]
  Linear output = {};  ///< [width, part]
  Norm norm = {};
};

/// A token's own input to each layer: (norm(projection(x) / sqrt(width)) + sqrt(part) * its row of `table`) / sqrt(2).
struct LayerEmbedding {
  formats::Matrix table = {};  ///< [vocabulary, layers * part]
  Linear projection = {};      ///< [layers * part, width]
  Norm norm = {};              ///< [part]
  std::size_t media_row = 0;   ///< The row of `table` for every placeholder of a picture or a sound.
};

/// x += residual_scale * after_mixer(mixer(before_mixer(x))), and then the same with the feed-forward network.
struct Layer {
  Norm before_mixer = {};
  Mixer mixer = {};
  std::optional<Norm> after_mixer = {};
  Norm before_feed_forward = {};
  FeedForward feed_forward = {};  ///< Beside `experts` it is the shared expert, or empty.
  std::optional<Norm> after_feed_forward = {};
  float residual_scale = 1;
  std::optional<LayerInput> own_input = {};
  float output_scale = 1;               ///< Multiplies x at the end.
  std::optional<Experts> experts = {};  ///< Their result is added to the feed-forward network's.

  bool has_feed_forward() const { return feed_forward.up.weight.rows != 0; }
};

/// A layer on top of the pooled hidden state.
struct Dense {
  Linear linear = {};
  bool tanh = false;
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
  float logit_cap = 0;  ///< If not 0, a logit becomes cap * tanh(logit / cap).
  std::optional<LayerEmbedding> layer_embedding = {};
  std::optional<formats::Matrix> type_embedding = {};  ///< [types, width]. A single row serves every type.
  /// Tokens also see those after them, and a window reaches half its size to either side.
  bool bidirectional = false;
  /// Each norm's result replaces x. So a BERT's norm after one half of a layer is here the norm before the next.
  bool post_norm = false;
  /// If set, the model has no head: it gives the mean of some tokens' hidden states, through these layers.
  std::optional<std::vector<Dense>> pooled = {};
};

}  // namespace dunnock::models
