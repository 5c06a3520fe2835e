#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dunnock/token.h"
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

/// How 32 codes become values, with one or two numbers that follow from the block's scales.
enum class Scaling {
  centred,  ///< first * (code - the middle code)
  halves,   ///< The same, with `second` for the last 16 values.
  offset,   ///< first * code + second
  table,    ///< first * iq4_levels[code]
};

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

  int quant(std::size_t i) const {
    return nibble<64>(ql.data(), i) | (((qh[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2)) & 3) << 4);
  }
};

inline constexpr std::array<std::int8_t, 16> iq4_levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                           1,    13,   25,  38,  53,  69,  89,  113};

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

static_assert(sizeof(BlockQ8_0) == 34 && sizeof(BlockQ4_0) == 18 && sizeof(BlockQ4_1) == 20);
static_assert(sizeof(BlockQ5_0) == 22 && sizeof(BlockQ5_1) == 24 && sizeof(BlockIQ4_NL) == 18);
static_assert(sizeof(BlockQ4_K) == 144 && sizeof(BlockQ5_K) == 176 && sizeof(BlockQ6_K) == 210);
static_assert(sizeof(BlockIQ4_XS) == 136);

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
  }
}

}  // namespace dunnock::formats
