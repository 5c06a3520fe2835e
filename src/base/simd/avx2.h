#pragma once

// Sixteen lanes in two AVX2 registers. scalar.h says what each operation means. Include base/simd.h.

#include "base/simd/x86.h"

namespace dunnock::simd::inline DUNNOCK_SET {

// Copies are spelled out because g++ does the implicit ones through memory, 16 bytes at a time.
// NOLINTBEGIN(modernize-use-equals-default, cert-oop54-cpp)
struct F32 {
  __m256 low, high;

  F32() = default;
  DUNNOCK_INLINE F32(__m256 first, __m256 second) : low(first), high(second) {}
  DUNNOCK_INLINE F32(const F32& other) : F32(other.low, other.high) {}
  DUNNOCK_INLINE F32& operator=(const F32& other) {
    low = other.low;
    high = other.high;
    return *this;
  }
};
struct I32 {
  __m256i low, high;

  I32() = default;
  DUNNOCK_INLINE I32(__m256i first, __m256i second) : low(first), high(second) {}
  DUNNOCK_INLINE I32(const I32& other) : I32(other.low, other.high) {}
  DUNNOCK_INLINE I32& operator=(const I32& other) {
    low = other.low;
    high = other.high;
    return *this;
  }
};
// NOLINTEND(modernize-use-equals-default, cert-oop54-cpp)
struct Mask {
  __m256 low, high;
};

// clang-format off
DUNNOCK_INLINE I32 bits_of(const F32& a) { return {_mm256_castps_si256(a.low), _mm256_castps_si256(a.high)}; }
DUNNOCK_INLINE F32 from_bits(const I32& a) { return {_mm256_castsi256_ps(a.low), _mm256_castsi256_ps(a.high)}; }
DUNNOCK_INLINE F32 to_float(const I32& a) { return {_mm256_cvtepi32_ps(a.low), _mm256_cvtepi32_ps(a.high)}; }

DUNNOCK_INLINE I32 operator+(const I32& a, const I32& b) { return {_mm256_add_epi32(a.low, b.low), _mm256_add_epi32(a.high, b.high)}; }
DUNNOCK_INLINE I32 operator-(const I32& a, const I32& b) { return {_mm256_sub_epi32(a.low, b.low), _mm256_sub_epi32(a.high, b.high)}; }
DUNNOCK_INLINE I32 operator&(const I32& a, const I32& b) { return {_mm256_and_si256(a.low, b.low), _mm256_and_si256(a.high, b.high)}; }
DUNNOCK_INLINE I32 operator|(const I32& a, const I32& b) { return {_mm256_or_si256(a.low, b.low), _mm256_or_si256(a.high, b.high)}; }
DUNNOCK_INLINE I32 operator<<(const I32& a, int bits) { return {_mm256_slli_epi32(a.low, bits), _mm256_slli_epi32(a.high, bits)}; }
DUNNOCK_INLINE I32 operator>>(const I32& a, int bits) { return {_mm256_srai_epi32(a.low, bits), _mm256_srai_epi32(a.high, bits)}; }

DUNNOCK_INLINE F32 splat(float x) { return {_mm256_set1_ps(x), _mm256_set1_ps(x)}; }
DUNNOCK_INLINE I32 splat(std::int32_t x) { return {_mm256_set1_epi32(x), _mm256_set1_epi32(x)}; }
DUNNOCK_INLINE F32 load(const float* p) { return {_mm256_loadu_ps(p), _mm256_loadu_ps(p + 8)}; }
DUNNOCK_INLINE I32 load(const std::int32_t* p) { return {load_256(p), load_256(p + 8)}; }
DUNNOCK_INLINE I32 load(const std::int16_t* p) { return {_mm256_cvtepi16_epi32(load_128(p)), _mm256_cvtepi16_epi32(load_128(p + 8))}; }
DUNNOCK_INLINE F32 load(const Half* p) { return {_mm256_cvtph_ps(load_128(p)), _mm256_cvtph_ps(load_128(p + 8))}; }
DUNNOCK_INLINE F32 load_bfloat(const std::uint16_t* p) { return from_bits(I32{_mm256_cvtepu16_epi32(load_128(p)), _mm256_cvtepu16_epi32(load_128(p + 8))} << 16); }
DUNNOCK_INLINE void store(float* p, const F32& a) { _mm256_storeu_ps(p, a.low); _mm256_storeu_ps(p + 8, a.high); }
DUNNOCK_INLINE void store(std::int32_t* p, const I32& a) { store_256(p, a.low); store_256(p + 8, a.high); }
DUNNOCK_INLINE void store(Half* p, const F32& a) {
  store_128(p, _mm256_cvtps_ph(a.low, _MM_FROUND_TO_NEAREST_INT));
  store_128(p + 8, _mm256_cvtps_ph(a.high, _MM_FROUND_TO_NEAREST_INT));
}
DUNNOCK_INLINE void store(std::int8_t* p, const I32& a) {
  const __m256i words = _mm256_packs_epi32(a.low, a.high);
  const __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  store_128(p, _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
}

DUNNOCK_INLINE F32 operator+(const F32& a, const F32& b) { return {_mm256_add_ps(a.low, b.low), _mm256_add_ps(a.high, b.high)}; }
DUNNOCK_INLINE F32 operator-(const F32& a, const F32& b) { return {_mm256_sub_ps(a.low, b.low), _mm256_sub_ps(a.high, b.high)}; }
DUNNOCK_INLINE F32 operator*(const F32& a, const F32& b) { return {_mm256_mul_ps(a.low, b.low), _mm256_mul_ps(a.high, b.high)}; }
DUNNOCK_INLINE F32 operator/(const F32& a, const F32& b) { return {_mm256_div_ps(a.low, b.low), _mm256_div_ps(a.high, b.high)}; }
DUNNOCK_INLINE F32 fma(const F32& a, const F32& b, const F32& c) { return {_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)}; }
DUNNOCK_INLINE F32 abs(const F32& a) { return from_bits(bits_of(a) & splat(0x7FFFFFFF)); }
DUNNOCK_INLINE F32 max(const F32& a, const F32& b) { return {_mm256_max_ps(a.low, b.low), _mm256_max_ps(a.high, b.high)}; }
DUNNOCK_INLINE F32 min(const F32& a, const F32& b) { return {_mm256_min_ps(a.low, b.low), _mm256_min_ps(a.high, b.high)}; }
DUNNOCK_INLINE F32 swap_pairs(const F32& a) { return {_mm256_permute_ps(a.low, 0xB1), _mm256_permute_ps(a.high, 0xB1)}; }

DUNNOCK_INLINE Mask operator<(const F32& a, const F32& b) { return {_mm256_cmp_ps(a.low, b.low, _CMP_LT_OQ), _mm256_cmp_ps(a.high, b.high, _CMP_LT_OQ)}; }
DUNNOCK_INLINE F32 select(Mask m, const F32& a, const F32& b) { return {_mm256_blendv_ps(b.low, a.low, m.low), _mm256_blendv_ps(b.high, a.high, m.high)}; }
DUNNOCK_INLINE std::uint16_t bits_of(Mask m) { return _mm256_movemask_ps(m.low) | _mm256_movemask_ps(m.high) << 8; }
// clang-format on

DUNNOCK_INLINE Mask to_mask(std::uint16_t bits) {
  const __m256i all = _mm256_set1_epi32(bits);
  // Only a lane's sign bit counts.
  return {_mm256_castsi256_ps(_mm256_sllv_epi32(all, _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24))),
          _mm256_castsi256_ps(_mm256_sllv_epi32(all, _mm256_setr_epi32(23, 22, 21, 20, 19, 18, 17, 16)))};
}

DUNNOCK_INLINE std::int32_t sum(const I32& a) { return sum_of_halves(a.low, a.high); }
DUNNOCK_INLINE float sum(const F32& a) { return sum_of_halves(a.low, a.high); }
DUNNOCK_INLINE float max_of_half_sums(const F32& a) { return max_of_sums(a.low, a.high); }
DUNNOCK_INLINE float max(const F32& a) { return max_of_halves(a.low, a.high); }

}  // namespace dunnock::simd::inline DUNNOCK_SET
