#include <cstring>

#include "base/simd.h"
#include "sampling/kernels.h"

namespace dunnock::sampling {
namespace {

using simd::F32;
using simd::I32;
using simd::lanes;
using simd::load;
using simd::splat;
using simd::store;

constexpr float banned = -__builtin_inff();

/// Calls `work(logits, first)` for each run of `size` logits. The last run is padded with banned ones.
template <std::size_t size, class Work>
DUNNOCK_INLINE void for_each_run(const float* logits, std::size_t count, Work work) {
  float padded[size];
  for (std::size_t first = 0; first < count; first += size) {
    const float* run = logits + first;
    if (count - first < size) [[unlikely]] {
      for (float& logit : padded) logit = banned;
      std::memcpy(padded, run, (count - first) * sizeof(float));
      run = padded;
    }
    work(run, first);
  }
}

/// Stores those lanes that fall before `count`.
DUNNOCK_INLINE void store_within(float* values, std::size_t first, std::size_t count, const F32& vector) {
  if (count - first >= lanes) [[likely]] {
    store(values + first, vector);
  } else {
    float last[lanes];
    store(last, vector);
    std::memcpy(values + first, last, (count - first) * sizeof(float));
  }
}

DUNNOCK_INLINE F32 weights_of(const float* logits, Weighting weighting) {
  return exp2_of_product(max(load(logits) - splat(weighting.peak), splat(weighting.floor)), splat(weighting.scale));
}

void widen(const Half* halves, std::size_t count, float* logits) {
  std::size_t first = 0;
  for (; first + lanes <= count; first += lanes) store(logits + first, load(halves + first));
  if (first == count) return;
  Half last[lanes];
  std::memcpy(last, halves + first, (count - first) * sizeof(Half));
  store_within(logits, first, count, load(last));
}

void mask(float* logits, std::size_t count, const std::uint32_t* allowed) {
  for_each_run<lanes>(logits, count, [&](const float* run, std::size_t first) {
    const auto bits = static_cast<std::uint16_t>(allowed[first / 32] >> (first % 32));
    store_within(logits, first, count, select(simd::to_mask(bits), load(run), splat(banned)));
  });
}

float find_peaks(const float* logits, std::size_t count, float* peaks) {
  F32 total = splat(0.0F);
  for_each_run<block_size>(logits, count, [&](const float* block, std::size_t first) {
    F32 peak = load(block);
    F32 subtotal = peak;
#pragma GCC unroll 8
    for (std::size_t at = lanes; at < block_size; at += lanes) {
      peak = max(peak, load(block + at));
      subtotal = subtotal + load(block + at);
    }
    peaks[first / block_size] = max(peak);
    total = total + subtotal;
  });
  return sum(total);
}

std::size_t gather(const float* logits, std::size_t count, const float* peaks, float floor, float* kept, Token* ids) {
  std::size_t found = 0;
  for_each_run<64>(logits, count, [&](const float* run, std::size_t first) {
    if (peaks[first / block_size] < floor) return;
    std::uint64_t below = 0;
#pragma GCC unroll 4
    for (std::size_t at = 0; at < 64; at += lanes) below |= std::uint64_t{bits_of(load(run + at) < splat(floor))} << at;
    for (std::uint64_t rest = ~below; rest != 0; rest &= rest - 1) {
      const int at = __builtin_ctzll(rest);
      kept[found] = run[at];
      ids[found++] = static_cast<Token>(first + at);
    }
  });
  return found;
}

void weigh(const float* logits, std::size_t count, Weighting weighting, float* weights) {
  for_each_run<lanes>(logits, count, [&](const float* run, std::size_t first) {
    store_within(weights, first, count, weights_of(run, weighting));
  });
}

// A mass has too many bits for a lane, so it is summed as two digits. Adding a constant whose last place is worth one
// unit of a digit rounds to that unit, and leaves the digit in the low bits of the sum.
Mass total_mass(const float* logits, std::size_t count, Weighting weighting) {
  constexpr int low_bits = 20;
  constexpr float low_rounder = simd::rounding_shift / unit_mass;
  constexpr float high_rounder = low_rounder * (1 << low_bits);
  constexpr std::size_t run_size = 256;
  static_assert(run_size * (unit_mass >> low_bits) < Mass{1} << 31, "a run's digits must fit one lane");

  Mass total = 0;
  for_each_run<run_size>(logits, count, [&](const float* run, std::size_t) {
    // The constants' own bits are taken off in advance: 16 times in each lane.
    I32 high_digits = splat(0) - (bits_of(splat(high_rounder)) << 4);
    I32 low_digits = splat(0) - (bits_of(splat(low_rounder)) << 4);
    for (std::size_t at = 0; at < run_size; at += lanes) {
      const F32 weights = weights_of(run + at, weighting);
      const F32 high = weights + splat(high_rounder);
      const F32 low = (weights - (high - splat(high_rounder))) + splat(low_rounder);
      high_digits = high_digits + bits_of(high);
      low_digits = low_digits + bits_of(low);
    }
    total += static_cast<Mass>((std::int64_t{sum(high_digits)} << low_bits) + sum(low_digits));
  });
  return total;
}

}  // namespace
}  // namespace dunnock::sampling

namespace dunnock {

template <>
const sampling::Kernels& base::kernels_of<sampling::Kernels, simd::isa>() {
  using namespace sampling;
  static constexpr Kernels table = {widen, mask, find_peaks, gather, weigh, total_mass};
  return table;
}

}  // namespace dunnock
