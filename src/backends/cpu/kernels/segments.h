#pragma once

// What the attention kernels of all KV formats share.

#include "backends/cpu/kernels/common.h"

namespace dunnock::cpu::inline DUNNOCK_SET {

constexpr float infinity = __builtin_inff();

constexpr std::size_t scores_stride = segment_tokens + lanes;  // So that rows fall in different cache sets.

/// The part of a row's visible positions that lies in the segment, counted from the segment's start.
inline Span within(const Segment& segment, Span visible) {
  const auto clamp = [&](std::size_t position) {
    return smaller(larger(position, segment.first_position) - segment.first_position, segment_tokens);
  };
  return {clamp(visible.begin), clamp(visible.end)};
}

/// The values of the 16 positions from `first` on, with `otherwise` for those outside `visible`.
DUNNOCK_INLINE F32 only_visible(const F32& values, std::size_t first, Span visible, float otherwise) {
  const F32 positions = simd::lane_numbers() + splat(static_cast<float>(first));
  const F32 before_end = select(positions < splat(static_cast<float>(visible.end)), values, splat(otherwise));
  return select(positions < splat(static_cast<float>(visible.begin)), splat(otherwise), before_end);
}

/// Sets the scores outside `visible` to minus infinity, and returns the highest. `span` is in whole vectors.
DUNNOCK_INLINE float hide_and_find_peak(float* scores, Span span, Span visible) {
  for (std::size_t i = span.begin; i < visible.begin; i += lanes)
    store(scores + i, only_visible(load(scores + i), i, visible, -infinity));
  for (std::size_t i = visible.end / lanes * lanes; i < span.end; i += lanes)
    store(scores + i, only_visible(load(scores + i), i, visible, -infinity));
  F32 largest = splat(-infinity);
  for (std::size_t i = span.begin; i < span.end; i += lanes) largest = max(largest, load(scores + i));
  return max(largest);
}

/// Cuts a segment's rows into nearly equal tiles, and calls `body(their number as a Constant, the first)` for each.
template <std::size_t most, class Body>
inline void each_tile(const Segment& segment, const Body& body) {
  std::size_t row = 0;
  for (std::size_t tiles = parts_of(segment.rows, most); tiles > 0; --tiles) {
    const std::size_t count = parts_of(segment.rows - row, tiles);
    with_constant<most>(count, [&](auto rows) { body(rows, row); });
    row += count;
  }
}

}  // namespace dunnock::cpu::inline DUNNOCK_SET
