#pragma once

// Comes before each kernel source of an emulated x86 set, and defines that set's intrinsics for a processor with AVX2.
// They are SIMDe's, but for the few that its version 0.7.4 lacks.

#include <immintrin.h>

#define SIMDE_NO_INLINE

#if defined(DUNNOCK_SET_AVX2_VNNI)

#include <simde/x86/avx512/dpbusd.h>
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32

#else

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

namespace dunnock::emulated {

/// The same bytes as another type, or half of them.
template <class Part, class Whole>
Part part(const Whole& whole, int index) {
  Part result;
  __builtin_memcpy(&result, reinterpret_cast<const char*>(&whole) + index * sizeof result, sizeof result);
  return result;
}

/// An instruction whose halves are independent, from its counterpart of half the width.
template <class Result, class Part, class Whole, class Instruction>
Result by_halves(const Whole& whole, Instruction instruction) {
  static_assert(2 * sizeof(Part) == sizeof(Whole));
  const decltype(instruction(Part{})) halves[] = {instruction(part<Part>(whole, 0)), instruction(part<Part>(whole, 1))};
  static_assert(sizeof halves == sizeof(Result));
  return part<Result>(halves, 0);
}

}  // namespace dunnock::emulated

#define DUNNOCK_BY_HALVES(Result, Part, whole, of_half) \
  dunnock::emulated::by_halves<Result, Part>(whole, [&](Part half) { return of_half; })

#undef _mm512_extractf32x8_ps
#undef _mm512_maskz_cvtps_ph
#undef _mm512_permute_ps
#undef _mm512_srai_epi32
#define _mm512_cvtepi16_epi32(a) DUNNOCK_BY_HALVES(__m512i, __m128i, a, _mm256_cvtepi16_epi32(half))
#define _mm512_cvtepi32_ps(a) DUNNOCK_BY_HALVES(__m512, __m256i, a, _mm256_cvtepi32_ps(half))
#define _mm512_cvtepu8_epi32(a) DUNNOCK_BY_HALVES(__m512i, long long, a, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(half)))
#define _mm512_cvtepu16_epi32(a) DUNNOCK_BY_HALVES(__m512i, __m128i, a, _mm256_cvtepu16_epi32(half))
#define _mm512_cvtph_ps(a) DUNNOCK_BY_HALVES(__m512, __m128i, a, _mm256_cvtph_ps(half))
#define _mm512_extractf32x8_ps(a, index) dunnock::emulated::part<__m256>(a, index)
#define _mm512_i32gather_epi32(indices, table, scale) \
  DUNNOCK_BY_HALVES(__m512i, __m256i, indices, _mm256_i32gather_epi32(reinterpret_cast<const int*>(table), half, scale))
#define _mm512_maskz_cvtps_ph(mask, a, rounding) \
  _mm256_maskz_mov_epi16(mask, DUNNOCK_BY_HALVES(__m256i, __m256, a, _mm256_cvtps_ph(half, rounding)))
#define _mm512_permute_ps(a, order) DUNNOCK_BY_HALVES(__m512, __m256, a, _mm256_permute_ps(half, order))
#define _mm512_srai_epi32(a, bits) DUNNOCK_BY_HALVES(__m512i, __m256i, a, _mm256_srai_epi32(half, bits))

// The kernels' empty `asm volatile(...)` statements only steer the optimiser, and ask for registers that AVX2 lacks.
#define volatile(...) volatile("")

#endif
