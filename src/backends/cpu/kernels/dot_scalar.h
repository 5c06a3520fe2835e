#pragma once

// The definition of the integer products. Include dot.h.

namespace dunnock::cpu::inline DUNNOCK_SET {

/// The tiles for many tokens with quantized and with float weights, and the largest for few tokens.
constexpr TileShape integer_tile = {1, 1};
constexpr TileShape float_tile = {1, 1};
constexpr TileShape stream_tile = {1, 1};

/// For each group and token, and the row in each lane: `start` of the token's block, plus the sum of code times
/// activation over `quads` quads from `first` on. `codes(group, quad)` gives unsigned bytes of at
/// most `bits` bits. Token t's block is `input[t * stride]`.
template <int bits, std::size_t quads, std::size_t groups, std::size_t tokens, class Codes, class Start>
inline void dot(const Codes& codes, std::size_t first, const Start& start, const InputBlock* input, std::size_t stride,
                I32 (&sums)[groups][tokens]) {
  DUNNOCK_UNROLLED (group, groups) {
    DUNNOCK_UNROLLED (token, tokens) {
      const InputBlock& x = input[token * stride];
      I32 total = splat(0);
      DUNNOCK_UNROLLED (i, quads) {
        const I32 quad = codes(group, first + i);
        for (int byte = 0; byte < 4; ++byte) {
          const std::int8_t activation = x.codes[4 * (first + i) + byte];
          for (std::size_t row = 0; row < lanes; ++row) {
            total.lane[row] += static_cast<std::int16_t>(((quad.lane[row] >> (8 * byte)) & 255) * activation);
          }
        }
      }
      sums[group][token] = total + start(x);
    }
  }
}

/// Adds to each lane the products of its four unsigned bytes in `a` with its signed ones in `b`. A set may keep the
/// sum, which starts at 0, in two halves of 16 bits: one for the first two bytes and one for the last two. So each pair
/// of products must fit in those, and so must each half by the time of `close_bounded`, which gives the plain sum.
inline I32 add_bounded(const I32& sum, const I32& a, const I32& b) {
  return sum + simd::each<std::int32_t>([&](auto row) {
           std::int32_t total = 0;
           for (int shift = 0; shift < 32; shift += 8)
             total += ((a.lane[row] >> shift) & 255) * static_cast<std::int8_t>(b.lane[row] >> shift);
           return total;
         });
}

inline I32 close_bounded(const I32& sum) { return sum; }

/// Replaces each byte, which is below 16, with that entry of `table`.
inline I32 look_up(const std::uint8_t (&table)[16], const I32& indices) {
  return simd::each<std::int32_t>([&](auto row) {
    std::uint32_t word = 0;
    for (int shift = 0; shift < 32; shift += 8)
      word |= std::uint32_t{table[(indices.lane[row] >> shift) & 15]} << shift;
    return word;
  });
}

/// Replaces each index by its entry of `table`.
template <std::size_t count>
inline void gather(const std::uint32_t* table, I32 (&indices)[count]) {
  for (I32& some : indices) some = simd::each<std::int32_t>([&](auto row) { return table[some.lane[row]]; });
}

/// a * b + c in each 16-bit half of a lane, wrapping around.
inline I32 multiply_add_halves(const I32& a, const I32& b, const I32& c) {
  return simd::each<std::int32_t>([&](auto row) {
    const auto half = [&](int shift) {
      const auto of = [&](const I32& x) { return static_cast<std::uint32_t>(x.lane[row]) >> shift; };
      return ((of(a) * of(b) + of(c)) & 0xFFFF) << shift;
    };
    return half(0) | half(16);
  });
}

/// A byte in each lane.
inline I32 load_bytes(const std::uint8_t* bytes) {
  return simd::each<std::int32_t>([&](auto row) { return bytes[row]; });
}

/// Stops the compiler from looking through a value.
inline void pin(I32& value) { asm volatile("" : "+m"(value)); }

}  // namespace dunnock::cpu::inline DUNNOCK_SET
