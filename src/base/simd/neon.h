#pragma once

// Sixteen lanes in four NEON registers. scalar.h says what each operation means. Include base/simd.h.

#include <arm_neon.h>

namespace dunnock::simd::inline DUNNOCK_SET {

template <class Part>
struct Vector {
  Part part[4];
};
using F32 = Vector<float32x4_t>;
using I32 = Vector<int32x4_t>;
using Mask = Vector<uint32x4_t>;

// A macro, since only that is sure to be inlined into the largest kernels.
#define DUNNOCK_PART(number, ...)                      \
  ({                                                   \
    [[maybe_unused]] constexpr std::size_t i = number; \
    __VA_ARGS__;                                       \
  })
/// A vector of the expression's values for `i` from 0 to 3.
#define DUNNOCK_PARTS(...)                                                                      \
  {                                                                                             \
    {                                                                                           \
      DUNNOCK_PART(0, __VA_ARGS__), DUNNOCK_PART(1, __VA_ARGS__), DUNNOCK_PART(2, __VA_ARGS__), \
          DUNNOCK_PART(3, __VA_ARGS__)                                                          \
    }                                                                                           \
  }

// clang-format off
DUNNOCK_INLINE I32 bits_of(const F32& a) { return DUNNOCK_PARTS(vreinterpretq_s32_f32(a.part[i])); }
DUNNOCK_INLINE F32 from_bits(const I32& a) { return DUNNOCK_PARTS(vreinterpretq_f32_s32(a.part[i])); }
DUNNOCK_INLINE F32 to_float(const I32& a) { return DUNNOCK_PARTS(vcvtq_f32_s32(a.part[i])); }

// The signed intrinsics are plain signed arithmetic to the compiler, which may then assume that they never wrap.
DUNNOCK_INLINE I32 operator+(const I32& a, const I32& b) { return DUNNOCK_PARTS(vreinterpretq_s32_u32(vreinterpretq_u32_s32(a.part[i]) + vreinterpretq_u32_s32(b.part[i]))); }
DUNNOCK_INLINE I32 operator-(const I32& a, const I32& b) { return DUNNOCK_PARTS(vreinterpretq_s32_u32(vreinterpretq_u32_s32(a.part[i]) - vreinterpretq_u32_s32(b.part[i]))); }
DUNNOCK_INLINE I32 operator&(const I32& a, const I32& b) { return DUNNOCK_PARTS(vandq_s32(a.part[i], b.part[i])); }
DUNNOCK_INLINE I32 operator|(const I32& a, const I32& b) { return DUNNOCK_PARTS(vorrq_s32(a.part[i], b.part[i])); }
DUNNOCK_INLINE I32 operator<<(const I32& a, int bits) { return DUNNOCK_PARTS(a.part[i] << bits); }
DUNNOCK_INLINE I32 operator>>(const I32& a, int bits) { return DUNNOCK_PARTS(a.part[i] >> bits); }

DUNNOCK_INLINE F32 splat(float x) { return DUNNOCK_PARTS(vdupq_n_f32(x)); }
DUNNOCK_INLINE I32 splat(std::int32_t x) { return DUNNOCK_PARTS(vdupq_n_s32(x)); }
DUNNOCK_INLINE F32 load(const float* p) { return DUNNOCK_PARTS(vld1q_f32(p + 4 * i)); }
DUNNOCK_INLINE I32 load(const std::int32_t* p) { return DUNNOCK_PARTS(vld1q_s32(p + 4 * i)); }
DUNNOCK_INLINE I32 load(const std::int16_t* p) { return DUNNOCK_PARTS(vmovl_s16(vld1_s16(p + 4 * i))); }
DUNNOCK_INLINE F32 load(const Half* p) { return DUNNOCK_PARTS(vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&p[4 * i].bits)))); }
DUNNOCK_INLINE F32 load_bfloat(const std::uint16_t* p) { return DUNNOCK_PARTS(vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(p + 4 * i), 16))); }
DUNNOCK_INLINE void store(float* p, const F32& a) { vst1q_f32(p, a.part[0]); vst1q_f32(p + 4, a.part[1]); vst1q_f32(p + 8, a.part[2]); vst1q_f32(p + 12, a.part[3]); }
DUNNOCK_INLINE void store(std::int32_t* p, const I32& a) { vst1q_s32(p, a.part[0]); vst1q_s32(p + 4, a.part[1]); vst1q_s32(p + 8, a.part[2]); vst1q_s32(p + 12, a.part[3]); }
DUNNOCK_INLINE void store(Half* p, const F32& a) {
  vst1q_u16(&p[0].bits, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(a.part[0]), a.part[1])));
  vst1q_u16(&p[8].bits, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(a.part[2]), a.part[3])));
}
DUNNOCK_INLINE void store(std::int8_t* p, const I32& a) {
  const int16x8_t low = vuzp1q_s16(vreinterpretq_s16_s32(a.part[0]), vreinterpretq_s16_s32(a.part[1]));
  const int16x8_t high = vuzp1q_s16(vreinterpretq_s16_s32(a.part[2]), vreinterpretq_s16_s32(a.part[3]));
  vst1q_s8(p, vuzp1q_s8(vreinterpretq_s8_s16(low), vreinterpretq_s8_s16(high)));
}

DUNNOCK_INLINE Mask operator<(const F32& a, const F32& b) { return DUNNOCK_PARTS(vcltq_f32(a.part[i], b.part[i])); }
DUNNOCK_INLINE F32 select(const Mask& m, const F32& a, const F32& b) { return DUNNOCK_PARTS(vbslq_f32(m.part[i], a.part[i], b.part[i])); }

DUNNOCK_INLINE F32 operator+(const F32& a, const F32& b) { return DUNNOCK_PARTS(vaddq_f32(a.part[i], b.part[i])); }
DUNNOCK_INLINE F32 operator-(const F32& a, const F32& b) { return DUNNOCK_PARTS(vsubq_f32(a.part[i], b.part[i])); }
DUNNOCK_INLINE F32 operator*(const F32& a, const F32& b) { return DUNNOCK_PARTS(vmulq_f32(a.part[i], b.part[i])); }
DUNNOCK_INLINE F32 operator/(const F32& a, const F32& b) { return DUNNOCK_PARTS(vdivq_f32(a.part[i], b.part[i])); }
DUNNOCK_INLINE F32 fma(const F32& a, const F32& b, const F32& c) { return DUNNOCK_PARTS(vfmaq_f32(c.part[i], a.part[i], b.part[i])); }
DUNNOCK_INLINE F32 abs(const F32& a) { return DUNNOCK_PARTS(vabsq_f32(a.part[i])); }
// NEON's own maximum and minimum treat NaN and the sign of zero differently.
DUNNOCK_INLINE F32 max(const F32& a, const F32& b) { return select(b < a, a, b); }
DUNNOCK_INLINE F32 min(const F32& a, const F32& b) { return select(a < b, a, b); }
DUNNOCK_INLINE F32 swap_pairs(const F32& a) { return DUNNOCK_PARTS(vrev64q_f32(a.part[i])); }

DUNNOCK_INLINE Mask to_mask(std::uint16_t bits) { return DUNNOCK_PARTS(vtstq_u32(vdupq_n_u32(bits), uint32x4_t{1, 2, 4, 8} << (4 * i))); }
// clang-format on

DUNNOCK_INLINE std::uint16_t bits_of(const Mask& m) {
  const Mask bits = DUNNOCK_PARTS(m.part[i] & (uint32x4_t{1, 2, 4, 8} << (4 * i)));
  return vaddvq_u32((bits.part[0] | bits.part[1]) | (bits.part[2] | bits.part[3]));
}

DUNNOCK_INLINE std::int32_t sum(const I32& a) {
  const Vector<uint32x4_t> words = DUNNOCK_PARTS(vreinterpretq_u32_s32(a.part[i]));
  return static_cast<std::int32_t>(vaddvq_u32((words.part[0] + words.part[1]) + (words.part[2] + words.part[3])));
}

DUNNOCK_INLINE float sum(const F32& a) {
  const float32x4_t four = vaddq_f32(vaddq_f32(a.part[0], a.part[2]), vaddq_f32(a.part[1], a.part[3]));
  return vpadds_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four)));
}

DUNNOCK_INLINE float max_of_half_sums(const F32& a) {
  const auto sum_of = [](float32x4_t four) { return vpadds_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four))); };
  const float first = sum_of(vaddq_f32(a.part[0], a.part[1]));
  const float second = sum_of(vaddq_f32(a.part[2], a.part[3]));
  return first > second ? first : second;
}

DUNNOCK_INLINE float32x4_t max(float32x4_t a, float32x4_t b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }

DUNNOCK_INLINE float max(const F32& a) {
  const float32x4_t four = max(max(a.part[0], a.part[2]), max(a.part[1], a.part[3]));
  const float32x4_t two = max(four, vextq_f32(four, four, 2));
  return vgetq_lane_f32(max(two, vrev64q_f32(two)), 0);
}

}  // namespace dunnock::simd::inline DUNNOCK_SET
