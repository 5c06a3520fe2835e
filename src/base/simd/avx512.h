#pragma once

// Sixteen lanes in one AVX-512 register. scalar.h says what each operation means. Include base/simd.h.

#include "base/simd/x86.h"

namespace dunnock::simd::inline DUNNOCK_SET {

struct F32 {
  __m512 all;
};
struct I32 {
  __m512i all;
};
struct Mask {
  __mmask16 all;
};

// clang-format off
DUNNOCK_INLINE I32 bits_of(F32 a) { return {_mm512_castps_si512(a.all)}; }
DUNNOCK_INLINE F32 from_bits(I32 a) { return {_mm512_castsi512_ps(a.all)}; }
DUNNOCK_INLINE F32 to_float(I32 a) { return {_mm512_cvtepi32_ps(a.all)}; }

DUNNOCK_INLINE I32 operator+(I32 a, I32 b) { return {_mm512_add_epi32(a.all, b.all)}; }
DUNNOCK_INLINE I32 operator-(I32 a, I32 b) { return {_mm512_sub_epi32(a.all, b.all)}; }
DUNNOCK_INLINE I32 operator&(I32 a, I32 b) { return {_mm512_and_si512(a.all, b.all)}; }
DUNNOCK_INLINE I32 operator|(I32 a, I32 b) { return {_mm512_or_si512(a.all, b.all)}; }
DUNNOCK_INLINE I32 operator<<(I32 a, int bits) { return {_mm512_slli_epi32(a.all, bits)}; }
DUNNOCK_INLINE I32 operator>>(I32 a, int bits) { return {_mm512_srai_epi32(a.all, bits)}; }

DUNNOCK_INLINE F32 splat(float x) { return {_mm512_set1_ps(x)}; }
DUNNOCK_INLINE I32 splat(std::int32_t x) { return {_mm512_set1_epi32(x)}; }
DUNNOCK_INLINE F32 load(const float* p) { return {_mm512_loadu_ps(p)}; }
DUNNOCK_INLINE I32 load(const std::int32_t* p) { return {_mm512_loadu_si512(p)}; }
DUNNOCK_INLINE I32 load(const std::int16_t* p) { return {_mm512_cvtepi16_epi32(load_256(p))}; }
DUNNOCK_INLINE F32 load(const Half* p) { return {_mm512_cvtph_ps(load_256(p))}; }
DUNNOCK_INLINE F32 load_bfloat(const std::uint16_t* p) { return from_bits(I32{_mm512_cvtepu16_epi32(load_256(p))} << 16); }
DUNNOCK_INLINE void store(float* p, F32 a) { _mm512_storeu_ps(p, a.all); }
DUNNOCK_INLINE void store(std::int32_t* p, I32 a) { _mm512_storeu_si512(p, a.all); }
DUNNOCK_INLINE void store(Half* p, F32 a) { store_256(p, _mm512_maskz_cvtps_ph(0xFFFF, a.all, _MM_FROUND_TO_NEAREST_INT)); }
DUNNOCK_INLINE void store(std::int8_t* p, I32 a) { store_128(p, _mm512_cvtsepi32_epi8(a.all)); }

DUNNOCK_INLINE F32 operator+(F32 a, F32 b) { return {_mm512_add_ps(a.all, b.all)}; }
DUNNOCK_INLINE F32 operator-(F32 a, F32 b) { return {_mm512_sub_ps(a.all, b.all)}; }
DUNNOCK_INLINE F32 operator*(F32 a, F32 b) { return {_mm512_mul_ps(a.all, b.all)}; }
DUNNOCK_INLINE F32 operator/(F32 a, F32 b) { return {_mm512_div_ps(a.all, b.all)}; }
DUNNOCK_INLINE F32 fma(F32 a, F32 b, F32 c) { return {_mm512_fmadd_ps(a.all, b.all, c.all)}; }
DUNNOCK_INLINE F32 abs(F32 a) { return from_bits(bits_of(a) & splat(0x7FFFFFFF)); }
DUNNOCK_INLINE F32 max(F32 a, F32 b) { return {_mm512_max_ps(a.all, b.all)}; }
DUNNOCK_INLINE F32 min(F32 a, F32 b) { return {_mm512_min_ps(a.all, b.all)}; }
DUNNOCK_INLINE F32 swap_pairs(F32 a) { return {_mm512_permute_ps(a.all, 0xB1)}; }

DUNNOCK_INLINE Mask operator<(F32 a, F32 b) { return {_mm512_cmp_ps_mask(a.all, b.all, _CMP_LT_OQ)}; }
DUNNOCK_INLINE F32 select(Mask m, F32 a, F32 b) { return {_mm512_mask_blend_ps(m.all, b.all, a.all)}; }
DUNNOCK_INLINE Mask to_mask(std::uint16_t bits) { return {bits}; }
DUNNOCK_INLINE std::uint16_t bits_of(Mask m) { return m.all; }

DUNNOCK_INLINE std::int32_t sum(I32 a) { return sum_of_halves(_mm512_castsi512_si256(a.all), _mm512_extracti64x4_epi64(a.all, 1)); }
DUNNOCK_INLINE float sum(F32 a) { return sum_of_halves(_mm512_castps512_ps256(a.all), _mm512_extractf32x8_ps(a.all, 1)); }
DUNNOCK_INLINE float max_of_half_sums(F32 a) { return max_of_sums(_mm512_castps512_ps256(a.all), _mm512_extractf32x8_ps(a.all, 1)); }
DUNNOCK_INLINE float max(F32 a) { return max_of_halves(_mm512_castps512_ps256(a.all), _mm512_extractf32x8_ps(a.all, 1)); }
// clang-format on

}  // namespace dunnock::simd::inline DUNNOCK_SET
