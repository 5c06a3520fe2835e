#pragma once

// Functions built from the vector operations, and so equal in every set. Include base/simd.h.

namespace dunnock::simd::inline DUNNOCK_SET {

/// Adding this to a float below 2^22 rounds it to a whole number, which then stands in the low bits of the sum.
constexpr float rounding_shift = 0x1.8p23F;

/// 0, 1, ... 15.
DUNNOCK_INLINE F32 lane_numbers() {
  static constexpr float numbers[lanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(numbers);
}

/// e^x for x up to 88, within 2 units in the last place. Exactly 1 at 0, and exactly 0 below -87.
DUNNOCK_INLINE F32 exp(const F32& x) {
  const F32 shifted = fma(x, splat(0x1.715476p0F), splat(rounding_shift));
  const F32 power = shifted - splat(rounding_shift);
  const F32 r = fma(power, splat(-0x1.7f7d1cp-20F), fma(power, splat(-0x1.62e4p-1F), x));
  F32 series = fma(r, splat(0x1.6a244cp-10F), splat(0x1.1239d4p-7F));
  series = fma(r, series, splat(0x1.5558f2p-5F));
  series = fma(r, series, splat(0x1.555492p-3F));
  series = fma(r, series, splat(0x1.fffffcp-2F));
  series = fma(r, series, splat(1.0F));
  series = fma(r, series, splat(1.0F));
  const F32 two_to_the_power = from_bits((bits_of(shifted) << 23) + bits_of(splat(1.0F)));
  return select(x < splat(-87.0F), splat(0.0F), series * two_to_the_power);
}

/// 2^(x * scale) for a product between -125 and 125, within 2e-7 of the value, and exactly 1 at 0. It takes a third
/// fewer instructions than `exp`, and the product is not rounded.
DUNNOCK_INLINE F32 exp2_of_product(const F32& x, const F32& scale) {
  const F32 shifted = fma(x, scale, splat(rounding_shift));
  const F32 r = fma(x, scale, splat(rounding_shift) - shifted);
  F32 series = fma(r, splat(0x1.5bba14p-10F), splat(0x1.3cea88p-7F));
  series = fma(r, series, splat(0x1.c6b752p-5F));
  series = fma(r, series, splat(0x1.ebf9bcp-3F));
  series = fma(r, series, splat(0x1.62e42ap-1F));
  series = fma(r, series, splat(1.0F));
  return from_bits(bits_of(series) + (bits_of(shifted) << 23));
}

}  // namespace dunnock::simd::inline DUNNOCK_SET
