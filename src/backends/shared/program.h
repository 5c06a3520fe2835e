#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "backends/shared/fault.h"
#include "backends/shared/kv_cache.h"
#include "backends/shared/options.h"
#include "models/description.h"
#include "models/tower.h"

// A model as a flat list of steps, which is all that an executor runs. The steps pass on five rows for each token:
// `residual`, `input`, `projected`, `mixed` and `branch`. A step that only some models need has a `name`, by which an
// executor may refuse it.
namespace dunnock::backends {

/// A matrix with its bias, and the type in which the executor keeps it.
struct Weight {
  const models::Linear& linear;
  formats::TensorType type;
  Part part;
  std::span<const std::size_t> outliers = {};  ///< The columns to multiply in floats, if it is quantized.
  bool routed = false;                         ///< It is an expert's, so only some tokens need it.
  bool adaptable = true;                       ///< Not so a router, an expert or a layer after pooling.
  std::shared_ptr<const std::vector<float>> importance = nullptr;

  /// The matrix to convert to `type`.
  formats::Matrix source() const {
    formats::Matrix matrix = linear.weight;
    matrix.importance = importance;
    return matrix;
  }
};

/// Neighbours in `Program::weights`.
struct WeightRange {
  std::size_t first = 0;
  std::size_t count = 0;
};

namespace steps {

/// residual = scale * the token's row + the position's row + the type's row
struct Embed {
  const formats::Matrix& tokens;
  float scale;
  std::optional<formats::Matrix> positions;
  std::optional<formats::Matrix> types;

  /// `read_token`, if given, stands in for `tokens`.
  void apply(const Slot& slot, float* residual, const std::function<void(std::size_t, float*)>& read_token = {}) const;
};

/// Makes every layer's own input, from `input` and the token.
struct EmbedPerLayer {
  static constexpr std::string_view name = "an embedding for each layer";
  const models::LayerEmbedding& embedding;
  WeightRange projection;
};

/// residual = residual_scale * (residual + scale * norm(branch))
struct Add {
  const models::Norm* norm;  ///< Or null.
  float scale;
  float residual_scale = 1;
  std::size_t media_part = 0;  ///< If not 0, a placeholder then adds that part of its row: see `MediaBlock::rows`.

  /// That part, or null if the token has none.
  const float* media_values(const Slot& slot, std::size_t width) const {
    const bool has_part =
        slot.block != nullptr && media_part != 0 && media_part * width * slot.block->size < slot.block->rows.size();
    return has_part ? slot.embedding + media_part * width : nullptr;
  }
};

/// The addition, and then input = norm(residual). As one step, they need one pass over the rows and one barrier.
struct AddAndNorm {
  std::optional<Add> add;
  const models::Norm* norm;  ///< Or null.
  Part last_writer;          ///< To blame if the residual is not finite.
  WeightRange readers = {};  ///< The matrices that take `input`.
  bool in_place = false;     ///< The norm's result also replaces the residual.
};

/// projected = each matrix times `input`, side by side
struct Project {
  WeightRange matrices;
};

struct AttentionStep {
  std::size_t layer;
  const models::Attention& settings;
  std::optional<std::size_t> rope;  ///< In `Program::ropes`.
};

/// Normalizes and rotates the keys in `projected`, and stores them and the values in the KV cache.
struct WriteKv : AttentionStep {};

/// branch = output(the attention of the queries in `projected`, once normalized and rotated, over the KV cache)
/// As one step, they let attention write its result in the form that the matrix takes.
struct Attend : AttentionStep {
  WeightRange output = {};
};

/// mixed = the attention of the queries in `projected` over its keys and values for the whole text. Nothing is stored.
struct AttendBothWays : AttentionStep {
  static constexpr std::string_view name = "bidirectional attention";
  bool queried_only;  ///< The other tokens' results are not used.
};

/// mixed = mixer(projected), which advances the layer's recurrent state
template <class Mixer>
struct Recur {
  static constexpr std::string_view name = "recurrent layers";
  std::size_t layer;
  const Mixer& mixer;
};

/// No later step stores anything, so the executor may drop the tokens that no query asks about.
struct DropUnqueried {};

/// branch = matrix times `mixed`
struct ProjectOutput {
  WeightRange matrix;
};

/// branch = down(activation(gate(input)) * up(input)), or down(activation(up(input)))
struct FeedForward {
  WeightRange gate_up;  ///< Only up, where there is no gate.
  WeightRange down;
  models::Activation activation;
};

/// branch = the weighted sum of the experts that the router picks, plus the shared expert's result
struct MixExperts {
  static constexpr std::string_view name = "a mixture of experts";
  const models::Experts& settings;
  const models::Norm& before_router;  ///< These two make their inputs from `residual`.
  const models::Norm& before;
  bool shared;  ///< Whether `branch` holds a shared expert's result.
  Part part;
  WeightRange router;    ///< And then the shared expert's gate, if it has one.
  WeightRange networks;  ///< One expert after the other.

  /// An expert's gate, up and down.
  WeightRange network(std::size_t expert) const { return {networks.first + 3 * expert, 3}; }
};

/// branch = output(activation(projected) * the layer's own input)
struct GateLayerInput {
  static constexpr std::string_view name = EmbedPerLayer::name;
  std::size_t layer;
  models::Activation activation;
  WeightRange output;
};

/// logits = cap * tanh(scale * matrix(input) / cap), for queried tokens alone. A cap of 0 is none.
struct Head {
  AddAndNorm input;
  WeightRange matrix;
  float scale;
  float cap;
};

/// A query's answer = the dense layers of the mean of `input` over its tokens
struct Pool {
  static constexpr std::string_view name = "a pooled output";
  AddAndNorm input;
  const std::vector<models::Dense>& dense;
  WeightRange matrices;  ///< One for each of those.
};

/// mixed = the attention of the queries in `projected` over the keys and values just before them. Nothing is stored.
struct AttendLocally {
  static constexpr std::string_view name = "a tower for sound";
  const models::LocalAttention& settings;
  WeightRange distance_key;
};

/// mixed = a gated convolution of `projected` along the whole sound, but for its last matrix
struct ConvolveGated {
  static constexpr std::string_view name = AttendLocally::name;
  const models::GatedConvolution& settings;
};

/// Hands `residual` to one of a tower's projectors.
struct HandOver {
  static constexpr std::string_view name = "a tower";
  std::size_t projector;
};

}  // namespace steps

using Step =
    std::variant<steps::Embed, steps::EmbedPerLayer, steps::AddAndNorm, steps::Project, steps::WriteKv, steps::Attend,
                 steps::Recur<models::ShortConvolution>, steps::Recur<models::DeltaNet>, steps::DropUnqueried,
                 steps::ProjectOutput, steps::FeedForward, steps::GateLayerInput, steps::Head, steps::AttendBothWays,
                 steps::Pool, steps::MixExperts, steps::AttendLocally, steps::ConvolveGated, steps::HandOver>;

/// Its weights and steps point into its own `model`.
struct Program {
  Program(models::Description description, const Options& options);
  /// The layers of a tower, which must outlive it. Each slot brings its own embedding.
  Program(const models::Tower& tower, const Options& options);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const models::Description model;
  const models::Linear head;
  const std::vector<std::size_t> outliers;  ///< See `outlier_channels`.
  std::vector<Weight> weights;              ///< In the order of use, so a head is the last.
  std::vector<models::Rope> ropes;          ///< The distinct ones.
  std::vector<Step> steps;
};

}  // namespace dunnock::backends
