#pragma once

// The definition of every vector operation. Include base/simd.h.

#include <bit>
#include <cstring>

#include "base/half.h"

namespace dunnock::simd::inline DUNNOCK_SET {

template <class T>
struct Vector {
  T lane[lanes];
};
using F32 = Vector<float>;
using I32 = Vector<std::int32_t>;
using Mask = Vector<bool>;

template <class T, class Function>
inline Vector<T> each(Function value_of_lane) {
  Vector<T> result;
  for (std::size_t i = 0; i < lanes; ++i) result.lane[i] = static_cast<T>(value_of_lane(i));
  return result;
}

// clang-format off
inline F32 splat(float x) { return each<float>([&](auto) { return x; }); }
inline I32 splat(std::int32_t x) { return each<std::int32_t>([&](auto) { return x; }); }
inline F32 load(const float* p) { return each<float>([&](auto i) { return p[i]; }); }
inline I32 load(const std::int32_t* p) { return each<std::int32_t>([&](auto i) { return p[i]; }); }
inline I32 load(const std::int16_t* p) { return each<std::int32_t>([&](auto i) { return p[i]; }); }
inline F32 load(const Half* p) { return each<float>([&](auto i) { return base::to_float(p[i]); }); }
inline F32 load_bfloat(const std::uint16_t* p) { return each<float>([&](auto i) { return base::bfloat_to_float(p[i]); }); }
inline void store(float* p, const F32& a) { std::memcpy(p, a.lane, sizeof a); }
inline void store(std::int32_t* p, const I32& a) { std::memcpy(p, a.lane, sizeof a); }
inline void store(Half* p, const F32& a) { for (std::size_t i = 0; i < lanes; ++i) p[i] = base::to_half(a.lane[i]); }
/// The lanes must fit in a byte.
inline void store(std::int8_t* p, const I32& a) { for (std::size_t i = 0; i < lanes; ++i) p[i] = static_cast<std::int8_t>(a.lane[i]); }

inline F32 operator+(const F32& a, const F32& b) { return each<float>([&](auto i) { return a.lane[i] + b.lane[i]; }); }
inline F32 operator-(const F32& a, const F32& b) { return each<float>([&](auto i) { return a.lane[i] - b.lane[i]; }); }
inline F32 operator*(const F32& a, const F32& b) { return each<float>([&](auto i) { return a.lane[i] * b.lane[i]; }); }
inline F32 operator/(const F32& a, const F32& b) { return each<float>([&](auto i) { return a.lane[i] / b.lane[i]; }); }
/// a * b + c, rounded once.
inline F32 fma(const F32& a, const F32& b, const F32& c) { return each<float>([&](auto i) { return __builtin_fmaf(a.lane[i], b.lane[i], c.lane[i]); }); }
inline F32 abs(const F32& a) { return each<float>([&](auto i) { return __builtin_fabsf(a.lane[i]); }); }
/// These two give `b` where either is a NaN.
inline F32 max(const F32& a, const F32& b) { return each<float>([&](auto i) { return a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]; }); }
inline F32 min(const F32& a, const F32& b) { return each<float>([&](auto i) { return a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]; }); }
/// Exchanges each even lane with the next.
inline F32 swap_pairs(const F32& a) { return each<float>([&](auto i) { return a.lane[i ^ 1U]; }); }

inline Mask operator<(const F32& a, const F32& b) { return each<bool>([&](auto i) { return a.lane[i] < b.lane[i]; }); }
inline F32 select(const Mask& m, const F32& a, const F32& b) { return each<float>([&](auto i) { return m.lane[i] ? a.lane[i] : b.lane[i]; }); }
/// Lane i is bit i.
inline Mask to_mask(std::uint16_t bits) { return each<bool>([&](auto i) { return (bits >> i) & 1; }); }
inline std::uint16_t bits_of(const Mask& m) { unsigned bits = 0; for (std::size_t i = 0; i < lanes; ++i) bits |= (m.lane[i] ? 1U : 0U) << i; return bits; }

// Integers wrap around.
inline I32 operator+(const I32& a, const I32& b) { return each<std::int32_t>([&](auto i) { return std::int64_t{a.lane[i]} + b.lane[i]; }); }
inline I32 operator-(const I32& a, const I32& b) { return each<std::int32_t>([&](auto i) { return std::int64_t{a.lane[i]} - b.lane[i]; }); }
inline I32 operator&(const I32& a, const I32& b) { return each<std::int32_t>([&](auto i) { return a.lane[i] & b.lane[i]; }); }
inline I32 operator|(const I32& a, const I32& b) { return each<std::int32_t>([&](auto i) { return a.lane[i] | b.lane[i]; }); }
inline I32 operator<<(const I32& a, int bits) { return each<std::int32_t>([&](auto i) { return a.lane[i] << bits; }); }
/// Copies the sign bit in.
inline I32 operator>>(const I32& a, int bits) { return each<std::int32_t>([&](auto i) { return a.lane[i] >> bits; }); }
inline std::int32_t sum(const I32& a) { std::int64_t total = 0; for (const std::int32_t x : a.lane) total += x; return static_cast<std::int32_t>(total); }

inline F32 to_float(const I32& a) { return each<float>([&](auto i) { return a.lane[i]; }); }
// clang-format on
inline I32 bits_of(const F32& a) { return std::bit_cast<I32>(a); }
inline F32 from_bits(const I32& a) { return std::bit_cast<F32>(a); }

/// Combines lane i with lane i + 8, then i + 4, i + 2 and i + 1.
template <class Operation>
inline float fold(F32 a, Operation operation) {
  for (std::size_t half = lanes / 2; half > 0; half /= 2) {
    for (std::size_t i = 0; i < half; ++i) a.lane[i] = operation(a.lane[i], a.lane[i + half]);
  }
  return a.lane[0];
}
inline float sum(const F32& a) {
  return fold(a, [](float x, float y) { return x + y; });
}
/// The larger of the sums of the first and the last eight lanes. Each combines lane i with i + 4, i + 2 and i + 1.
inline float max_of_half_sums(const F32& a) {
  const auto sum_of = [](const float* x) { return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7])); };
  return sum_of(a.lane) > sum_of(a.lane + 8) ? sum_of(a.lane) : sum_of(a.lane + 8);
}
inline float max(const F32& a) {
  return fold(a, [](float x, float y) { return x > y ? x : y; });
}

}  // namespace dunnock::simd::inline DUNNOCK_SET
