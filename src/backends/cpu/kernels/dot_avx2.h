#pragma once

// dot_scalar.h says what these do. Include dot.h.

namespace dunnock::cpu {
inline namespace DUNNOCK_SET {

constexpr std::size_t integer_tile = 4;
constexpr std::size_t float_tile = 6;

DUNNOCK_INLINE void pin(I32& value) { asm volatile("" : "+x"(value.low), "+x"(value.high)); }

template <int bits, std::size_t first, std::size_t quads, std::size_t tokens, class Codes>
DUNNOCK_INLINE void dot(const Codes& codes, const InputBlock* input, std::size_t stride, I32 (&sums)[tokens]) {
  // Each quad adds a pair of products, at most 128 times the largest code, to each 16-bit half of a lane. Narrow codes
  // can so wait until the end to be widened, which saves nearly half of the multiplications.
  constexpr bool narrow = quads * 128 * ((1U << bits) - 1) <= INT16_MAX;
  const auto widen = [](const I32& halves) {
    return I32{_mm256_madd_epi16(halves.low, _mm256_set1_epi16(1)),
               _mm256_madd_epi16(halves.high, _mm256_set1_epi16(1))};
  };
  unroll<quads>([&](auto i) {
    const I32 quad = codes(Constant<first + i>());
    unroll<tokens>([&](auto token) {
      std::int32_t four = 0;
      std::memcpy(&four, input[token * stride].codes + 4 * (first + i), 4);
      const __m256i activations = _mm256_set1_epi32(four);
      const I32 pairs = {_mm256_maddubs_epi16(quad.low, activations), _mm256_maddubs_epi16(quad.high, activations)};
      I32& sum = sums[token];
      if constexpr (i == 0) {
        sum = narrow ? pairs : widen(pairs);
      } else if constexpr (narrow) {
        sum = {_mm256_add_epi16(sum.low, pairs.low), _mm256_add_epi16(sum.high, pairs.high)};
      } else {
        sum = sum + widen(pairs);
      }
      pin(sum);  // Or the compiler does all the multiplications first, and spills them.
    });
  });
  if constexpr (narrow) unroll<tokens>([&](auto token) { sums[token] = widen(sums[token]); });
}

DUNNOCK_INLINE I32 look_up(const std::uint8_t (&table)[16], const I32& indices) {
  const __m256i entries = _mm256_broadcastsi128_si256(simd::load_128(table));
  return {_mm256_shuffle_epi8(entries, indices.low), _mm256_shuffle_epi8(entries, indices.high)};
}

}  // namespace DUNNOCK_SET
}  // namespace dunnock::cpu
