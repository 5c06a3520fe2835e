#pragma once

// What the AVX2 and AVX-512 vectors share. Include base/simd.h.

// g++ 12 warns about the deliberately undefined vectors in its own header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace dunnock::simd::inline DUNNOCK_SET {

DUNNOCK_INLINE __m128i load_128(const void* p) { return _mm_loadu_si128(static_cast<const __m128i*>(p)); }
DUNNOCK_INLINE __m256i load_256(const void* p) { return _mm256_loadu_si256(static_cast<const __m256i*>(p)); }
DUNNOCK_INLINE void store_128(void* p, __m128i a) { _mm_storeu_si128(static_cast<__m128i*>(p), a); }
DUNNOCK_INLINE void store_256(void* p, __m256i a) { _mm256_storeu_si256(static_cast<__m256i*>(p), a); }

DUNNOCK_INLINE float sum_of_halves(__m256 low, __m256 high) {
  const __m256 eight = _mm256_add_ps(low, high);
  const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
  const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

DUNNOCK_INLINE std::int32_t sum_of_halves(__m256i low, __m256i high) {
  const __m256i eight = _mm256_add_epi32(low, high);
  const __m128i four = _mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
  const __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
  return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32(two, 1)));
}

DUNNOCK_INLINE float max_of_sums(__m256 low, __m256 high) {
  const __m256 four = _mm256_add_ps(_mm256_blend_ps(low, high, 0xF0), _mm256_permute2f128_ps(low, high, 0x21));
  const __m256 two = _mm256_add_ps(four, _mm256_permute_ps(four, 0x4E));
  const __m256 one = _mm256_add_ps(two, _mm256_permute_ps(two, 0xB1));
  return _mm_cvtss_f32(_mm_max_ss(_mm256_castps256_ps128(one), _mm256_extractf128_ps(one, 1)));
}

DUNNOCK_INLINE float max_of_halves(__m256 low, __m256 high) {
  const __m256 eight = _mm256_max_ps(low, high);
  const __m128 four = _mm_max_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
  const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

}  // namespace dunnock::simd::inline DUNNOCK_SET
