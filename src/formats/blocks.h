#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dunnock/token.h"
#include "formats/codebook_blocks.h"
#include "formats/tensor_type.h"

// GGUF's quantized blocks, byte for byte. `quant(i)` is the stored integer of value i, and each comment says how the
// value follows from it.
namespace dunnock::formats {

/// Copies block `index` out of memory that need not be aligned.
template <class Block>
Block load_block(const std::byte* stored, std::size_t index = 0) {
  Block block;
  std::memcpy(&block, stored + index * sizeof(Block), sizeof(Block));
  return block;
}

/// Of the values that `width` bytes hold, the first `width` are the low halves and the others the high halves.
template <std::size_t width>
int nibble(const std::uint8_t* bytes, std::size_t i) {
  return (bytes[i / (2 * width) * width + i % width] >> (i / width % 2 * 4)) & 15;
}

/// The same for four values in a byte: the first `width` are the lowest two bits of each.
template <std::size_t width>
int bit_pair(const std::uint8_t* bytes, std::size_t i) {
  return (bytes[i / (4 * width) * width + i % width] >> (i / width % 4 * 2)) & 3;
}

/// How 32 codes become values, with one or two numbers that follow from the block's scales.
enum class Scaling {
  centred,  ///< first * (code - the middle code)
  halves,   ///< The same, with `second` for the last 16 values.
  offset,   ///< first * code + second
  table,    ///< first * iq4_levels[code]
};

/// A block has these as its `codes` if it fits one of those scalings, with four bits or more and scales in F16.
struct Codes {
  int bits;
  Scaling scaling;
};

/// value = d * quant
struct BlockQ8_0 {
  static constexpr std::size_t values = 32;
  static constexpr Codes codes = {8, Scaling::centred};
  Half d;
  std::array<std::int8_t, 32> qs;

  int quant(std::size_t i) const { return qs[i]; }
};

/// value = d * (quant - 8)
struct BlockQ4_0 {
  static constexpr std::size_t values = 32;
  static constexpr Codes codes = {4, Scaling::centred};
  Half d;
  std::array<std::uint8_t, 16> qs;

  int quant(std::size_t i) const { return nibble<16>(qs.data(), i); }
};

/// value = d * quant + m
struct BlockQ4_1 {
  static constexpr std::size_t values = 32;
  static constexpr Codes codes = {4, Scaling::offset};
  Half d;
  Half m;
  std::array<std::uint8_t, 16> qs;

  int quant(std::size_t i) const { return nibble<16>(qs.data(), i); }
};

/// value = d * (quant - 16)
struct BlockQ5_0 {
  static constexpr std::size_t values = 32;
  static constexpr Codes codes = {5, Scaling::centred};
  Half d;
  std::array<std::uint8_t, 4> qh;
  std::array<std::uint8_t, 16> qs;

  int quant(std::size_t i) const { return nibble<16>(qs.data(), i) | (((qh[i / 8] >> (i % 8)) & 1) << 4); }
};

/// value = d * quant + m
struct BlockQ5_1 {
  static constexpr std::size_t values = 32;
  static constexpr Codes codes = {5, Scaling::offset};
  Half d;
  Half m;
  std::array<std::uint8_t, 4> qh;
  std::array<std::uint8_t, 16> qs;

  int quant(std::size_t i) const { return nibble<16>(qs.data(), i) | (((qh[i / 8] >> (i % 8)) & 1) << 4); }
};

/// The 6-bit scale and minimum of each of eight groups of 32 values.
struct GroupScales {
  std::array<std::uint8_t, 12> bits;

  int scale(std::size_t group) const {
    return group < 4 ? bits[group] & 63 : (bits[group + 4] & 15) | ((bits[group - 4] >> 6) << 4);
  }
  int min(std::size_t group) const {
    return group < 4 ? bits[group + 4] & 63 : (bits[group + 4] >> 4) | ((bits[group] >> 6) << 4);
  }
};

/// value = (d * scales.scale(i / 32)) * quant - dmin * scales.min(i / 32)
struct BlockQ4_K {
  static constexpr std::size_t values = 256;
  static constexpr Codes codes = {4, Scaling::offset};
  Half d;
  Half dmin;
  GroupScales scales;
  std::array<std::uint8_t, 128> qs;

  int quant(std::size_t i) const { return nibble<32>(qs.data(), i); }
};

/// value = (d * scales.scale(i / 32)) * quant - dmin * scales.min(i / 32)
struct BlockQ5_K {
  static constexpr std::size_t values = 256;
  static constexpr Codes codes = {5, Scaling::offset};
  Half d;
  Half dmin;
  GroupScales scales;
  std::array<std::uint8_t, 32> qh;
  std::array<std::uint8_t, 128> qs;

  int quant(std::size_t i) const { return nibble<32>(qs.data(), i) | (((qh[i % 32] >> (i / 32)) & 1) << 4); }
};

/// value = (d * scales[i / 16]) * (quant - 32)
struct BlockQ6_K {
  static constexpr std::size_t values = 256;
  static constexpr Codes codes = {6, Scaling::halves};
  std::array<std::uint8_t, 128> ql;
  std::array<std::uint8_t, 64> qh;
  std::array<std::int8_t, 16> scales;
  Half d;

  int quant(std::size_t i) const { return nibble<64>(ql.data(), i) | (bit_pair<32>(qh.data(), i) << 4); }
};

inline constexpr Levels iq4_levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

/// value = d * iq4_levels[quant]
struct BlockIQ4_NL {
  static constexpr std::size_t values = 32;
  static constexpr Codes codes = {4, Scaling::table};
  Half d;
  std::array<std::uint8_t, 16> qs;

  int quant(std::size_t i) const { return nibble<16>(qs.data(), i); }
};

/// value = (d * scale(i / 32)) * iq4_levels[quant]
struct BlockIQ4_XS {
  static constexpr std::size_t values = 256;
  static constexpr Codes codes = {4, Scaling::table};
  Half d;
  std::uint16_t scales_high;
  std::array<std::uint8_t, 4> scales_low;
  std::array<std::uint8_t, 128> qs;

  int quant(std::size_t i) const { return nibble<16>(qs.data(), i); }
  int scale(std::size_t group) const {
    return (nibble<1>(scales_low.data(), group) | (((scales_high >> (2 * group)) & 3) << 4)) - 32;
  }
};

/// value = (d * the low half of scales[i / 16]) * quant - dmin * its high half
struct BlockQ2_K {
  static constexpr std::size_t values = 256;
  std::array<std::uint8_t, 16> scales;
  std::array<std::uint8_t, 64> qs;
  Half d;
  Half dmin;

  int quant(std::size_t i) const { return bit_pair<32>(qs.data(), i); }
};

/// value = (d * scale(i / 16)) * (quant - 4)
struct BlockQ3_K {
  static constexpr std::size_t values = 256;
  std::array<std::uint8_t, 32> qh;
  std::array<std::uint8_t, 64> qs;
  std::array<std::uint8_t, 12> scales;
  Half d;

  int quant(std::size_t i) const { return bit_pair<32>(qs.data(), i) | (((qh[i % 32] >> (i / 32)) & 1) << 2); }
  int scale(std::size_t group) const {
    return (nibble<8>(scales.data(), group) | (bit_pair<4>(&scales[8], group) << 4)) - 32;
  }
};

/// value = d * (quant - 1). A byte is a fraction of 256, whose digits in base 3 are the quants.
struct BlockTQ1_0 {
  static constexpr std::size_t values = 256;
  std::array<std::uint8_t, 52> qs;  ///< 32 bytes of five digits, 16 more of five, and four of four.
  Half d;

  struct Place {
    std::size_t byte;
    unsigned power;  ///< Of 3, which brings the digit to the front.
  };
  static constexpr Place place(std::size_t i) {
    constexpr unsigned powers[] = {1, 3, 9, 27, 81};
    if (i < 160) return {i % 32, powers[i / 32]};
    return i < 240 ? Place{32 + i % 16, powers[(i - 160) / 16]} : Place{48 + i % 4, powers[(i - 240) / 4]};
  }
  int quant(std::size_t i) const { return (static_cast<std::uint8_t>(qs[place(i).byte] * place(i).power) * 3) >> 8; }
};

/// value = d * (quant - 1)
struct BlockTQ2_0 {
  static constexpr std::size_t values = 256;
  std::array<std::uint8_t, 64> qs;
  Half d;

  int quant(std::size_t i) const { return bit_pair<32>(qs.data(), i); }
};

/// Twice the 4-bit floats (E2M1) of the Open Compute Project's microscaling formats.
inline constexpr Levels mxfp4_levels = with_signs({0, 1, 2, 3, 4, 6, 8, 12});

/// value = 2^(e - 128) * mxfp4_levels[quant]
struct BlockMXFP4 {
  static constexpr std::size_t values = 32;
  std::uint8_t e;
  std::array<std::uint8_t, 16> qs;

  int quant(std::size_t i) const { return nibble<16>(qs.data(), i); }
};

static_assert(sizeof(BlockQ8_0) == 34 && sizeof(BlockQ4_0) == 18 && sizeof(BlockQ4_1) == 20);
static_assert(sizeof(BlockQ5_0) == 22 && sizeof(BlockQ5_1) == 24 && sizeof(BlockIQ4_NL) == 18);
static_assert(sizeof(BlockQ4_K) == 144 && sizeof(BlockQ5_K) == 176 && sizeof(BlockQ6_K) == 210);
static_assert(sizeof(BlockIQ4_XS) == 136 && sizeof(BlockQ2_K) == 84 && sizeof(BlockQ3_K) == 110);
static_assert(sizeof(BlockTQ1_0) == 54 && sizeof(BlockTQ2_0) == 66 && sizeof(BlockMXFP4) == 17);

// The float types, as blocks of one value.
struct BlockF32 {
  static constexpr std::size_t values = 1;
  float x;
};
struct BlockF16 {
  static constexpr std::size_t values = 1;
  Half d;
};
struct BlockBF16 {
  static constexpr std::size_t values = 1;
  std::uint16_t bits;
};

/// Calls `visit` with an empty block of `type`.
template <class Visitor>
void with_block(TensorType type, Visitor visit) {
  switch (type) {
    case TensorType::f32:
      return visit(BlockF32());
    case TensorType::f16:
      return visit(BlockF16());
    case TensorType::bf16:
      return visit(BlockBF16());
    case TensorType::q4_0:
      return visit(BlockQ4_0());
    case TensorType::q4_1:
      return visit(BlockQ4_1());
    case TensorType::q5_0:
      return visit(BlockQ5_0());
    case TensorType::q5_1:
      return visit(BlockQ5_1());
    case TensorType::q8_0:
      return visit(BlockQ8_0());
    case TensorType::q4_k:
      return visit(BlockQ4_K());
    case TensorType::q5_k:
      return visit(BlockQ5_K());
    case TensorType::q6_k:
      return visit(BlockQ6_K());
    case TensorType::iq4_nl:
      return visit(BlockIQ4_NL());
    case TensorType::iq4_xs:
      return visit(BlockIQ4_XS());
    case TensorType::q2_k:
      return visit(BlockQ2_K());
    case TensorType::q3_k:
      return visit(BlockQ3_K());
    case TensorType::iq1_s:
      return visit(BlockIQ1_S());
    case TensorType::iq1_m:
      return visit(BlockIQ1_M());
    case TensorType::iq2_xxs:
      return visit(BlockIQ2_XXS());
    case TensorType::iq2_xs:
      return visit(BlockIQ2_XS());
    case TensorType::iq2_s:
      return visit(BlockIQ2_S());
    case TensorType::iq3_xxs:
      return visit(BlockIQ3_XXS());
    case TensorType::iq3_s:
      return visit(BlockIQ3_S());
    case TensorType::tq1_0:
      return visit(BlockTQ1_0());
    case TensorType::tq2_0:
      return visit(BlockTQ2_0());
    case TensorType::mxfp4:
      return visit(BlockMXFP4());
  }
}

}  // namespace dunnock::formats
