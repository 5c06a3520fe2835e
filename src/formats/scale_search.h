#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "formats/tensor_type.h"

// Quantizing by a search for the scales that leave the least weighted error. It runs on the vectors of base/simd.h, a
// block in each lane, so every processor writes the same bytes.
namespace dunnock::formats {

/// The values that a block can hold: `d * factor * level + dmin * offset_factor`, with both factors for each group.
struct Grid {
  std::size_t groups;  ///< With one, its factors are 1.
  std::size_t group_size;
  int lowest_level;
  int highest_level;
  const std::int8_t* table = nullptr;  ///< 16 ascending levels, or null for all whole numbers.
  int lowest_factor = 1;
  int highest_factor = 1;

  /// Offset factors then run from minus the highest factor up to 0.
  constexpr bool has_offset() const { return lowest_level == 0; }
};

/// Sixteen blocks, one in each lane.
struct alignas(64) BlockSearch {
  static constexpr std::size_t blocks = 16;
  static constexpr std::size_t most_values = 256;
  static constexpr std::size_t most_groups = 16;
  using Lanes = float[blocks];

  Lanes values[most_values];
  Lanes weights[most_values];  ///< Of each value's squared error. The search changes them.

  // The results. `d` is not finite where a value does not fit.
  Lanes d;
  Lanes dmin;
  Lanes factors[most_groups];
  Lanes offset_factors[most_groups];
  Lanes levels[most_values];
};

struct SearchKernels {
  void (*search)(const Grid& grid, BlockSearch& blocks);
};

/// Whether `quantize_by_search` writes this type.
bool has_scale_search(TensorType type);

/// Encodes whole rows. `importance` is empty, or has the weight of each column's squared error.
void quantize_by_search(TensorType type, std::span<const float> values, std::span<const float> importance,
                        std::byte* stored);

}  // namespace dunnock::formats
