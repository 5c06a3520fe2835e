#include "formats/scale_search.h"

#include "base/simd.h"

namespace dunnock::formats::inline DUNNOCK_SET {
namespace {

using simd::F32;
using simd::load;
using simd::splat;
using simd::store;

static_assert(BlockSearch::blocks == simd::lanes);

constexpr float infinity = __builtin_inff();

inline F32 number(int value) { return splat(static_cast<float>(value)); }

/// The nearest whole number within the bounds. A NaN gives the lowest.
inline F32 whole(const F32& x, int lowest, int highest) {
  return min(max(x, number(lowest)), number(highest)) + splat(simd::rounding_shift) - splat(simd::rounding_shift);
}

inline F32 quotient_or_zero(const F32& a, const F32& b) { return select(abs(b) < splat(1e-30F), splat(0.0F), a / b); }

inline F32 as_half(const F32& x) {
  Half halves[simd::lanes];
  store(halves, x);
  return load(halves);
}

/// A group's values are `scale * level + offset`.
struct Fit {
  F32 scale;
  F32 offset;
  F32 error;

  void keep_better(const Fit& other) {
    const simd::Mask better = other.error < error;
    scale = select(better, other.scale, scale);
    offset = select(better, other.offset, offset);
    error = select(better, other.error, error);
  }
};

/// Values that share a scale.
class Group {
 public:
  Group(const Grid& grid, BlockSearch& blocks, std::size_t index)
      : grid_(grid), blocks_(blocks), begin_(index * grid.group_size), end_(begin_ + grid.group_size) {}

  /// Least squares alone would clip a group's largest weights, which a model misses more than their error says.
  void favour_large_values() const {
    F32 total = splat(0.0F);
    for (std::size_t i = begin_; i < end_; ++i) total = total + abs(value(i));
    const F32 mean = total / number(static_cast<int>(grid_.group_size));
    const F32 unit = quotient_or_zero(splat(0.5F), mean);
    for (std::size_t i = begin_; i < end_; ++i) {
      store(blocks_.weights[i], weight(i) * fma(abs(value(i)), unit, splat(1.0F)));
    }
  }

  /// The best scale and offset that it finds, were they not rounded.
  Fit best_fit() const {
    F32 lowest = grid_.groups > 1 ? splat(0.0F) : splat(infinity);
    F32 highest = splat(-infinity);
    for (std::size_t i = begin_; i < end_; ++i) {
      lowest = min(lowest, value(i));
      highest = max(highest, value(i));
    }
    const Fit best =
        grid_.has_offset() ? best_between(lowest, highest) : best_up_to(select(highest < abs(lowest), lowest, highest));
    return refined(best.scale, best.offset);
  }

  F32 error(const F32& scale, const F32& offset) const {
    F32 total = splat(0.0F);
    each_level(scale, offset, [&](std::size_t i, const F32& /*level*/, const F32& miss) {
      total = fma(weight(i) * miss, miss, total);
    });
    return total;
  }

  void write_levels(const F32& scale, const F32& offset) const {
    each_level(scale, offset,
               [&](std::size_t i, const F32& level, const F32& /*miss*/) { store(blocks_.levels[i], level); });
  }

 private:
  F32 value(std::size_t i) const { return load(blocks_.values[i]); }
  F32 weight(std::size_t i) const { return load(blocks_.weights[i]); }

  F32 nearest_level(const F32& x) const {
    if (grid_.table == nullptr) return whole(x, grid_.lowest_level, grid_.highest_level);
    F32 level = number(grid_.lowest_level);
    const F32 twice = x + x;
#pragma GCC unroll 16
    for (std::size_t i = 1; i < 16; ++i) {
      level = select(number(grid_.table[i - 1] + grid_.table[i]) < twice, number(grid_.table[i]), level);
    }
    return level;
  }

  /// Calls `visit(i, level, miss)` with each value's nearest level, and with what that leaves of the value.
  template <class Visitor>
  void each_level(const F32& scale, const F32& offset, const Visitor& visit) const {
    const F32 inverse = quotient_or_zero(splat(1.0F), scale);
    const F32 negated = splat(0.0F) - scale;
    for (std::size_t i = begin_; i < end_; ++i) {
      const F32 x = value(i) - offset;
      const F32 level = nearest_level(x * inverse);
      visit(i, level, fma(level, negated, x));
    }
  }

  /// Rounds the values with this scale and offset, and then fits both to those levels by least squares.
  [[gnu::flatten, gnu::noinline]] Fit refined(const F32& scale, const F32& offset) const {
    const F32 zero = splat(0.0F);
    F32 weights = zero, levels = zero, squares = zero, misses = zero, products = zero, error = zero;
    each_level(scale, offset, [&](std::size_t i, const F32& level, const F32& miss) {
      const F32 weighted_level = weight(i) * level;
      const F32 weighted_miss = weight(i) * miss;
      squares = fma(weighted_level, level, squares);
      products = fma(weighted_level, miss, products);
      error = fma(weighted_miss, miss, error);
      if (!grid_.has_offset()) return;
      weights = weights + weight(i);
      levels = levels + weighted_level;
      misses = misses + weighted_miss;
    });
    F32 more_scale = quotient_or_zero(products, squares);
    F32 more_offset = zero;
    if (grid_.has_offset()) {
      const F32 determinant = weights * squares - levels * levels;
      const F32 free_offset = (squares * misses - levels * products) / determinant;
      // Otherwise the offset stays: one level has nearly all the weight, or a factor could not give the offset.
      const F32 room = grid_.groups > 1 ? zero - offset : splat(infinity);
      const simd::Mask moves =
          select(weights * squares * splat(1e-4F) < determinant, free_offset, splat(infinity)) < room;
      more_scale = select(moves, (weights * products - levels * misses) / determinant, more_scale);
      more_offset = select(moves, free_offset, zero);
    }
    return {scale + more_scale, offset + more_offset, error - more_scale * products - more_offset * misses};
  }

  /// Tries scales that put the value of the largest magnitude near the lowest level, which reaches further than the
  /// highest.
  Fit best_up_to(const F32& extreme) const {
    const F32 zero = splat(0.0F);
    Fit best = refined(extreme / number(grid_.lowest_level), zero);
    for (int step = -8; step <= 8; ++step) {
      const F32 stretch = fma(number(step), splat(grid_.table != nullptr ? 0.025F : 0.0125F), splat(1.0F));
      if (step != 0) best.keep_better(refined(extreme / (number(grid_.lowest_level) * stretch), zero));
      // A table is not symmetric, so its other end may fit better.
      if (grid_.table != nullptr && step % 2 == 0) {
        best.keep_better(refined(extreme / (number(grid_.highest_level) * stretch), zero));
      }
    }
    return best;
  }

  /// Tries ranges whose two ends lie within a level or so of the values' own.
  Fit best_between(const F32& lowest, const F32& highest) const {
    const F32 levels = number(grid_.highest_level);
    const F32 level = (highest - lowest) / levels;
    Fit best = refined(level, lowest);
    for (int low = -2; low <= 2; ++low) {
      F32 from = fma(number(low), level * splat(0.3F), lowest);
      if (grid_.groups > 1) from = min(from, splat(0.0F));
      for (int high = -2; high <= 2; ++high) {
        const F32 to = fma(number(high), level * splat(0.3F), highest);
        if (low != 0 || high != 0) best.keep_better(refined((to - from) / levels, from));
      }
    }
    return best;
  }

  const Grid grid_;
  BlockSearch& blocks_;
  std::size_t begin_;
  std::size_t end_;
};

/// Of the whole factors around those of `wanted`, the best. They stand in place of the scale and the offset.
inline Fit best_factors(const Grid& grid, const Group& group, const Fit& wanted, const F32& d, const F32& dmin) {
  const F32 near = quotient_or_zero(wanted.scale, d);
  const F32 near_offset = quotient_or_zero(wanted.offset, dmin);
  const auto tried = [&](int step, int offset_step) {
    const F32 factor = whole(near + number(step), grid.lowest_factor, grid.highest_factor);
    const F32 offset_factor = whole(near_offset + number(offset_step), -grid.highest_factor, 0);
    return Fit{factor, offset_factor, group.error(d * factor, dmin * offset_factor)};
  };
  Fit best = tried(0, 0);
  const int offset_reach = grid.has_offset() ? 1 : 0;
  for (int step = offset_reach - 2; step <= 2 - offset_reach; ++step) {
    for (int offset_step = -offset_reach; offset_step <= offset_reach; ++offset_step) {
      if (step != 0 || offset_step != 0) best.keep_better(tried(step, offset_step));
    }
  }
  return best;
}

[[gnu::flatten]] void search(const Grid& grid, BlockSearch& blocks) {
  F32 zero_if_finite = splat(0.0F);
  for (std::size_t i = 0; i < grid.groups * grid.group_size; ++i) {
    zero_if_finite = fma(load(blocks.values[i]), splat(0.0F), zero_if_finite);
  }
  Fit fits[BlockSearch::most_groups];
  F32 d = splat(0.0F);
  F32 dmin = splat(0.0F);
  for (std::size_t i = 0; i < grid.groups; ++i) {
    const Group group(grid, blocks, i);
    group.favour_large_values();
    fits[i] = group.best_fit();
    zero_if_finite = fma(fits[i].scale + fits[i].offset, splat(0.0F), zero_if_finite);
    d = select(abs(d) < abs(fits[i].scale), fits[i].scale, d);
    dmin = select(abs(dmin) < abs(fits[i].offset), fits[i].offset, dmin);
  }
  const bool has_factors = grid.groups > 1;
  d = as_half(d / number(grid.lowest_factor < 0 ? grid.lowest_factor : grid.highest_factor));
  dmin = as_half(has_factors ? abs(dmin) / number(grid.highest_factor) : dmin);
  store(blocks.d, d + zero_if_finite);
  store(blocks.dmin, dmin);
  for (std::size_t i = 0; i < grid.groups; ++i) {
    const Group group(grid, blocks, i);
    const F32 one = splat(1.0F);
    const Fit factors = has_factors ? best_factors(grid, group, fits[i], d, dmin) : Fit{one, one, one};
    store(blocks.factors[i], factors.scale);
    store(blocks.offset_factors[i], factors.offset);
    group.write_levels(d * factors.scale, dmin * factors.offset);
  }
}

}  // namespace
}  // namespace dunnock::formats::inline DUNNOCK_SET

template <>
const dunnock::formats::SearchKernels&
dunnock::base::kernels_of<dunnock::formats::SearchKernels, dunnock::simd::isa>() {
  static constexpr formats::SearchKernels table = {formats::search};
  return table;
}
