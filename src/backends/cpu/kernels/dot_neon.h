#pragma once

// The integer products of NEON: plain, with the dot product, and with i8mm. dot_scalar.h says what these do. Include
// dot.h.

namespace dunnock::cpu::inline DUNNOCK_SET {

constexpr TileShape integer_tile = {1, 4};
constexpr TileShape float_tile = {1, 6};
constexpr TileShape stream_tile = {1, 4};

inline void pin(I32& value) {
  asm volatile("" : "+w"(value.part[0]), "+w"(value.part[1]), "+w"(value.part[2]), "+w"(value.part[3]));
}

inline I32 look_up(const std::uint8_t (&table)[16], const I32& indices) {
  return DUNNOCK_PARTS(vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_s32(indices.part[i]))));
}

template <std::size_t count>
DUNNOCK_FLATTENED void gather(const std::uint32_t* table, I32 (&indices)[count]) {
  const auto four = [&](int32x4_t part) {
    // Two indices at a time, since moves out of vector registers are slow.
    const uint64x2_t pairs = vreinterpretq_u64_s32(part);
    const uint32x4_t entries = {table[pairs[0] & UINT32_MAX], table[pairs[0] >> 32], table[pairs[1] & UINT32_MAX],
                                table[pairs[1] >> 32]};
    return vreinterpretq_s32_u32(entries);
  };
  DUNNOCK_UNROLLED (entry, count) indices[entry] = DUNNOCK_PARTS(four(indices[entry].part[i]));
}

inline I32 multiply_add_halves(const I32& a, const I32& b, const I32& c) {
  return DUNNOCK_PARTS(vreinterpretq_s32_u16(
      vmlaq_u16(vreinterpretq_u16_s32(c.part[i]), vreinterpretq_u16_s32(a.part[i]), vreinterpretq_u16_s32(b.part[i]))));
}

inline I32 load_bytes(const std::uint8_t* bytes) {
  const uint16x8_t halves[] = {vmovl_u8(vld1_u8(bytes)), vmovl_u8(vld1_u8(bytes + 8))};
  return DUNNOCK_PARTS(
      vreinterpretq_s32_u32(vmovl_u16(i % 2 == 0 ? vget_low_u16(halves[i / 2]) : vget_high_u16(halves[i / 2]))));
}

// Only i8mm multiplies unsigned bytes by signed ones. Its matrix instruction is not used: it wants eight columns of a
// row side by side, and shuffling quads into that order costs as much as it saves.
#if defined(DUNNOCK_SET_NEON_I8MM)
constexpr int widest_code_bits = 8;

template <int quad>
inline I32 add_products(const I32& sum, const I32& codes, int8x16_t activations) {
  return DUNNOCK_PARTS(vusdotq_laneq_s32(sum.part[i], vreinterpretq_u8_s32(codes.part[i]), activations, quad));
}
#elif defined(DUNNOCK_SET_NEON_BASE)
constexpr int widest_code_bits = 7;

/// A pair of products fits in 16 bits, so it is widened only as it is added.
template <int quad>
inline I32 add_products(const I32& sum, const I32& codes, int8x16_t activations) {
  const int8x16_t spread = vreinterpretq_s8_s32(vdupq_laneq_s32(vreinterpretq_s32_s8(activations), quad));
  const auto pairs = [&](int8x16_t part) {
    return vpaddq_s16(vmull_s8(vget_low_s8(part), vget_low_s8(spread)), vmull_high_s8(part, spread));
  };
  return DUNNOCK_PARTS(vpadalq_s16(sum.part[i], pairs(vreinterpretq_s8_s32(codes.part[i]))));
}
#else
constexpr int widest_code_bits = 7;

template <int quad>
inline I32 add_products(const I32& sum, const I32& codes, int8x16_t activations) {
  return DUNNOCK_PARTS(vdotq_laneq_s32(sum.part[i], vreinterpretq_s8_s32(codes.part[i]), activations, quad));
}
#endif

#if defined(DUNNOCK_SET_NEON_I8MM)
inline I32 add_bounded(const I32& sum, const I32& a, const I32& b) {
  return DUNNOCK_PARTS(vusdotq_s32(sum.part[i], vreinterpretq_u8_s32(a.part[i]), vreinterpretq_s8_s32(b.part[i])));
}

inline I32 close_bounded(const I32& sum) { return sum; }
#else
inline I32 add_bounded(const I32& sum, const I32& a, const I32& b) {
  // In unsigned halves, since the sums wrap around on the way.
  const auto add = [](uint16x8_t halves, uint16x8_t left, int16x8_t right) {
    const uint16x8_t right_low = vreinterpretq_u16_s16(vshrq_n_s16(vshlq_n_s16(right, 8), 8));
    const uint16x8_t right_high = vreinterpretq_u16_s16(vshrq_n_s16(right, 8));
    return vmlaq_u16(vmlaq_u16(halves, vandq_u16(left, vdupq_n_u16(255)), right_low), vshrq_n_u16(left, 8), right_high);
  };
  return DUNNOCK_PARTS(vreinterpretq_s32_u16(
      add(vreinterpretq_u16_s32(sum.part[i]), vreinterpretq_u16_s32(a.part[i]), vreinterpretq_s16_s32(b.part[i]))));
}

inline I32 close_bounded(const I32& sum) { return DUNNOCK_PARTS(vpaddlq_s16(vreinterpretq_s16_s32(sum.part[i]))); }
#endif

/// Adds one of the four quads in each token's vector of activations.
template <int quad, std::size_t tokens>
inline void add_quad(const I32& codes, const int8x16_t (&activations)[tokens], I32 (&sums)[tokens]) {
  DUNNOCK_UNROLLED (token, tokens) sums[token] = add_products<quad>(sums[token], codes, activations[token]);
}

template <int bits, std::size_t quads, std::size_t groups, std::size_t tokens, class Codes, class Start>
DUNNOCK_FLATTENED void dot(const Codes& codes, std::size_t first, const Start& start, const InputBlock* input,
                           std::size_t stride, I32 (&sums)[groups][tokens]) {
  // Codes that are too wide are lowered by 128, and the start is raised by 128 times the sum of the activations.
  constexpr bool lowered = bits > widest_code_bits;
  static_assert(quads % 4 == 0 && (!lowered || quads == block_quads));
  const auto start_of = [&](const InputBlock& x) {
    const std::uint32_t raise =
        lowered ? __builtin_bit_cast(std::uint32_t, simd::rounding_shift) - x.starts[start_index(128, 0)] : 0;
    return start(x) + splat(static_cast<std::int32_t>(raise));
  };
  DUNNOCK_UNROLLED (group, groups) {
    const auto quad = [&](std::size_t index) {
      const I32 stored = codes(group, first + index);
      return lowered ? I32 DUNNOCK_PARTS(veorq_s32(stored.part[i], vreinterpretq_s32_u8(vdupq_n_u8(128)))) : stored;
    };
    DUNNOCK_UNROLLED (token, tokens) sums[group][token] = start_of(input[token * stride]);
    DUNNOCK_UNROLLED (half, quads / 4) {
      int8x16_t activations[tokens];
      DUNNOCK_UNROLLED (token, tokens)
        activations[token] = vld1q_s8(input[token * stride].codes + 4 * first + 16 * half);
      add_quad<0>(quad(4 * half), activations, sums[group]);
      add_quad<1>(quad(4 * half + 1), activations, sums[group]);
      add_quad<2>(quad(4 * half + 2), activations, sums[group]);
      add_quad<3>(quad(4 * half + 3), activations, sums[group]);
    }
  }
}

}  // namespace dunnock::cpu::inline DUNNOCK_SET
