#pragma once

#include <limits>
#include <span>

#include "dunnock/token.h"
#include "sampling/kernels.h"
#include "sampling/scratch.h"

namespace dunnock::sampling {

inline constexpr float banned = -std::numeric_limits<float>::infinity();

/// A view of logits that hold no NaN, no +infinity, and at least one token that is not banned.
struct Row {
  std::span<const float> logits = {};
  std::span<const float> block_peaks = {};
  float peak = 0;

  /// The most probable token; at a tie, the lowest id.
  Token greedy() const;

  /// For a temperature above 0.
  Weighting weighting(float temperature) const;
};

/// Checks the logits and finds their peaks. The result points into `memory`.
Row scan(const Kernels& kernels, std::span<const float> logits, Scratch<float>& memory);

}  // namespace dunnock::sampling
