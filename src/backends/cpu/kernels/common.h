#pragma once

#include <cstring>
#include <type_traits>

#include "backends/cpu/kernels.h"
#include "base/simd.h"

// A loop from 0 to a small constant, written out in full so that arrays indexed by it stay in registers.
// NOLINTBEGIN(bugprone-macro-parentheses)
#if defined(DUNNOCK_SET_SCALAR)
#define DUNNOCK_UNROLLED(i, count) for (std::size_t i = 0; i < (count); ++i)
#else
#define DUNNOCK_UNROLLED(i, count) _Pragma("GCC unroll 16") for (std::size_t i = 0, i##_end = (count); i < i##_end; ++i)
#endif
// NOLINTEND(bugprone-macro-parentheses)

namespace dunnock::cpu::inline DUNNOCK_SET {

using simd::F32;
using simd::I32;
using simd::lanes;
using simd::load;
using simd::splat;
using simd::store;

static_assert(lanes == group_rows);

template <std::size_t value>
using Constant = std::integral_constant<std::size_t, value>;

/// How many groups of rows, and how many tokens, are worked on together in registers.
struct TileShape {
  std::size_t groups;
  std::size_t tokens;
};

/// Calls `body` with `value`, from 1 to `most`, as a Constant.
template <std::size_t most, class Body>
inline void with_constant(std::size_t value, const Body& body) {
  if constexpr (most > 1) {
    if (value < most) return with_constant<most - 1>(value, body);
  }
  body(Constant<most>());
}

constexpr std::size_t smaller(std::size_t a, std::size_t b) { return a < b ? a : b; }
constexpr std::size_t larger(std::size_t a, std::size_t b) { return a > b ? a : b; }
constexpr std::size_t parts_of(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit; }

/// The first `count` lanes, and zeros.
inline F32 load(const float* from, std::size_t count) {
  if (count == lanes) return load(from);
  float padded[lanes] = {};
  std::memcpy(padded, from, count * sizeof(float));
  return load(padded);
}

inline void store(float* to, const F32& values, std::size_t count) {
  if (count == lanes) return store(to, values);
  float padded[lanes];
  store(padded, values);
  std::memcpy(to, padded, count * sizeof(float));
}

/// Calls `body(first, count)` for each vector of a row.
template <class Body>
inline void each_vector(std::size_t size, const Body& body) {
  std::size_t first = 0;
  for (; first + lanes <= size; first += lanes) body(first, lanes);
  if (first < size) body(first, size - first);
}

}  // namespace dunnock::cpu::inline DUNNOCK_SET
