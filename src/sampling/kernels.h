#pragma once

#include <cstddef>
#include <cstdint>

#include "dunnock/token.h"

namespace dunnock::sampling {

/// A weight in fixed point, rounded to nearest. Sums of masses are exact, so their order cannot change a result.
using Mass = std::uint64_t;

/// The mass of a row's most probable token, whose weight is 1.
inline constexpr Mass unit_mass = Mass{1} << 42;

/// The longest row whose masses always fit one sum.
inline constexpr std::size_t max_vocabulary_size = 4'000'000;

/// A row keeps the largest logit of each block of this many, so that a search can pass over most blocks.
inline constexpr std::size_t block_size = 128;

/// Turns a logit into its weight: 2^(max(logit - peak, floor) * scale).
struct Weighting {
  float peak = 0;
  float scale = 0;
  float floor = 0;  ///< So far below the peak that the weight has no mass.
};

/// The passes over many logits. None reads or writes past `count` items.
struct Kernels {
  void (*widen)(const Half* halves, std::size_t count, float* logits);

  /// Bans each token whose bit is clear.
  void (*mask)(float* logits, std::size_t count, const std::uint32_t* allowed);

  /// Writes the largest logit of each block. Returns a plain sum of the logits, which any NaN among them spoils.
  float (*find_peaks)(const float* logits, std::size_t count, float* peaks);

  /// Copies out the logits of at least `floor`, with their ids, in order. Returns how many there are.
  std::size_t (*gather)(const float* logits, std::size_t count, const float* peaks, float floor, float* kept,
                        Token* ids);

  void (*weigh)(const float* logits, std::size_t count, Weighting weighting, float* weights);

  /// The sum of the masses of the weights that `weigh` gives.
  Mass (*total_mass)(const float* logits, std::size_t count, Weighting weighting);
};

}  // namespace dunnock::sampling
