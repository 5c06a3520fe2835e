#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "dunnock/token.h"
#include "formats/blocks.h"
#include "formats/tensor_type.h"

// How weights lie in memory. Rows come in groups of 16, one in each vector lane, and a group is a series of blocks that
// walks along its rows. A block has about as many bytes as the 16 stored blocks that it was made from.
//
// Every quantized type comes down to `value = scale * (code - zero)` or, where `zero` is 0, to `scale * code +
// minimum`, with unsigned codes, over spans of 32 or 16 columns. The types differ only in how codes and scales
// are kept.
namespace dunnock::cpu {

constexpr std::size_t group_rows = 16;
constexpr std::size_t block_columns = 32;

/// The codes of four columns, one in each byte of a word. A block has eight quads.
constexpr int block_quads = 8;

using Words = std::int32_t[group_rows];
using Halves = Half[group_rows];

/// Where part of a quad lies. With codes of `bits` bits, a block has `bits` words. The first quads take the low bits of
/// those words' bytes, and the other quads follow each other through the bits that are left.
struct QuadPart {
  int shift = 0;          ///< From the quad up to the word.
  std::int32_t mask = 0;  ///< The part's bits in the quad, or 0 if the word holds none.
};

constexpr QuadPart quad_part(int bits, int quad, int word) {
  const auto mask = [](int from, int to) {
    return static_cast<std::int32_t>(((1U << to) - (1U << from)) * 0x01010101U);
  };
  if (quad < bits) return {0, quad == word ? mask(0, bits) : 0};
  const int spare = 8 - bits;
  const int from = word * spare - (quad - bits) * bits;
  if (from >= bits || from + spare <= 0) return {};
  return {bits - from, mask(from < 0 ? 0 : from, from + spare > bits ? bits : from + spare)};
}

/// What every arrangement of scales states: the zero, how many blocks it covers, and how many spans each block has.
template <int zero_code, std::size_t block_count = 1, std::size_t span_count = 1>
struct ScaleShape {
  static constexpr int zero = zero_code;
  static constexpr std::size_t blocks = block_count;
  static constexpr std::size_t spans = span_count;
};

template <int zero, std::size_t blocks = 1>
struct CentredScale : ScaleShape<zero, blocks> {
  Halves d;
};

struct ScaleAndMinimum : ScaleShape<0> {
  Halves d;
  Halves minimum;
};

/// scale = 2^(exponent - 128)
struct PowerOfTwoScale : ScaleShape<16> {
  std::uint8_t exponents[group_rows];
};

/// scale = d * s and minimum = -dmin * m, with six bits of each for each block. A byte of `bytes` has s under the top
/// two bits of m, and a nibble of `nibbles` has the rest of m.
struct SixBitScalesAndMinimums : ScaleShape<0, 8> {
  Halves d;
  Halves dmin;
  Words bytes[2];
  Words nibbles;
};

/// For `ScaledCodes`: scale = d and minimum = -dmin * m. Each half of a block has a byte with its factor under m.
struct FactorsAndMinimums : ScaleShape<0, 8, 2> {
  Halves d;
  Halves dmin;
  Words bytes[4];
};

/// For `ScaledCodes`: scale = -d, and each half of a block has a signed byte with its factor. The stored factors are
/// negated, since their products would otherwise reach 128.
struct SignedFactors : ScaleShape<128, 8> {
  Halves d;
  Words bytes[4];
};

/// scale = d * s, with a signed byte s for each half of a block.
struct HalfBlockScales : ScaleShape<32, 8, 2> {
  Halves d;
  Words bytes[4];
};

/// scale = d * (s - 32), with six bits of s for each block.
struct SixBitScales : ScaleShape<128, 8> {
  Halves d;
  std::uint16_t top_pairs[group_rows];
  Words nibbles;
};

/// scale = d * (2 * s + 1) * the stored type's unit, with four bits of s for each span.
template <class Stored, int zero>
struct OddScales : ScaleShape<zero, 8, block_columns / Stored::span_values> {
  Halves d;
  Words nibbles[block_columns / Stored::span_values];
};

/// A code is the stored bits plus `raise`, which brings a type's zero to one that activations are prepared for.
template <int stored_bits, int raised_by = 0>
struct PlainCodes {
  static constexpr int bits = stored_bits;
  static constexpr int raise = raised_by;
  static constexpr int value_bits = std::bit_width((1U << bits) - 1 + raise);
};

/// A code is `(the stored bits - stored_zero) * factor + zero`. So few bits leave room in a byte for the factor of
/// their half of a block, and the two halves then share one sum of products.
template <int stored_bits, int stored_zero_code, int code_bits>
struct ScaledCodes {
  static constexpr int bits = stored_bits;
  static constexpr int stored_zero = stored_zero_code;
  static constexpr int value_bits = code_bits;
};

/// Four stored bits pick a code from a table, which has `levels` plus `zero`.
template <const formats::Levels& levels, int zero>
struct IndexedCodes {
  static constexpr int bits = 4;
  struct Table {
    std::uint8_t entries[16];
  };
  static constexpr Table table = [] {
    Table result = {};
    for (std::size_t i = 0; i < 16; ++i) result.entries[i] = static_cast<std::uint8_t>(levels[i] + zero);
    return result;
  }();
  static constexpr int value_bits = [] {
    unsigned all = 0;
    for (const std::uint8_t code : table.entries) all |= code;
    return static_cast<int>(std::bit_width(all));
  }();
};

template <class BlockCodes, class BlockScales>
struct PackedBlock {
  using Codes = BlockCodes;
  using Scales = BlockScales;
  static constexpr std::size_t columns = Scales::blocks * block_columns;

  Scales scales;
  Words codes[Scales::blocks][Codes::bits];
};

/// A type with a codebook keeps its indices, since their codes would take up to twice the memory. An entry has the
/// digits of one or two quads, and these with the sign as their fourth bit pick a level.
///
/// Each block has `fields`. They are the low bytes of its indices, and then a word of signs, where those of the n-th
/// eight values lie n bits below the tops of their nibbles, in the order of `formats::digit_shift`. The other bits of
/// all indices follow each other in `high`. Where an entry has just one sign, that is the top one of those bits.
template <class StoredBlock, int zero, int high_index_bits, bool sign_for_each_value = true>
struct PackedIndices {
  using Stored = StoredBlock;
  using Codes = IndexedCodes<Stored::levels, zero>;
  using Scales = OddScales<Stored, zero>;
  static constexpr std::size_t columns = Stored::values;
  static constexpr std::size_t entries = block_columns / Stored::entry_values;  ///< In each block.
  static constexpr int high_bits = high_index_bits;
  static constexpr bool has_signs = sign_for_each_value;
  static constexpr std::size_t high_words = Scales::blocks * entries * high_bits / 32;
  static constexpr std::size_t block_words = entries / 4 + (has_signs ? 1 : 0);

  Scales scales;
  Words words[high_words + Scales::blocks * block_words];  ///< `high`, and then each block's `fields`.

  static constexpr std::size_t fields(std::size_t block) { return high_words + block * block_words; }
};

/// One column of floats.
template <class Value>
struct PackedColumn {
  static constexpr std::size_t columns = 1;
  Value values[group_rows];
};

using PackedF32 = PackedColumn<float>;
using PackedF16 = PackedColumn<Half>;

// The packed form of each stored block. These are only declared. Types with the same form share their kernels.
PackedF32 packed_form(formats::BlockF32);
PackedF16 packed_form(formats::BlockF16);
PackedColumn<std::uint16_t> packed_form(formats::BlockBF16);
PackedBlock<PlainCodes<4>, CentredScale<8>> packed_form(formats::BlockQ4_0);
PackedBlock<PlainCodes<4>, ScaleAndMinimum> packed_form(formats::BlockQ4_1);
PackedBlock<PlainCodes<5>, CentredScale<16>> packed_form(formats::BlockQ5_0);
PackedBlock<PlainCodes<5>, ScaleAndMinimum> packed_form(formats::BlockQ5_1);
PackedBlock<PlainCodes<8>, CentredScale<128>> packed_form(formats::BlockQ8_0);
PackedBlock<ScaledCodes<2, 0, 6>, FactorsAndMinimums> packed_form(formats::BlockQ2_K);
PackedBlock<ScaledCodes<3, 4, 8>, SignedFactors> packed_form(formats::BlockQ3_K);
PackedBlock<PlainCodes<4>, SixBitScalesAndMinimums> packed_form(formats::BlockQ4_K);
PackedBlock<PlainCodes<5>, SixBitScalesAndMinimums> packed_form(formats::BlockQ5_K);
PackedBlock<PlainCodes<6>, HalfBlockScales> packed_form(formats::BlockQ6_K);
PackedBlock<IndexedCodes<formats::iq4_levels, 128>, CentredScale<128>> packed_form(formats::BlockIQ4_NL);
PackedBlock<IndexedCodes<formats::iq4_levels, 128>, SixBitScales> packed_form(formats::BlockIQ4_XS);
PackedBlock<IndexedCodes<formats::mxfp4_levels, 16>, PowerOfTwoScale> packed_form(formats::BlockMXFP4);
PackedBlock<PlainCodes<2, 7>, CentredScale<8, 8>> packed_form(formats::BlockTQ1_0);
PackedBlock<PlainCodes<2, 7>, CentredScale<8, 8>> packed_form(formats::BlockTQ2_0);
PackedIndices<formats::BlockIQ1_M, 32, 4, false> packed_form(formats::BlockIQ1_S);
PackedIndices<formats::BlockIQ1_M, 32, 4, false> packed_form(formats::BlockIQ1_M);
PackedIndices<formats::BlockIQ2_XXS, 128, 0> packed_form(formats::BlockIQ2_XXS);
PackedIndices<formats::BlockIQ2_XS, 64, 1> packed_form(formats::BlockIQ2_XS);
PackedIndices<formats::BlockIQ2_S, 64, 2> packed_form(formats::BlockIQ2_S);
PackedIndices<formats::BlockIQ3_XXS, 128, 0> packed_form(formats::BlockIQ3_XXS);
PackedIndices<formats::BlockIQ3_S, 16, 1> packed_form(formats::BlockIQ3_S);

template <class Block>
using PackedOf = decltype(packed_form(Block()));

/// Calls `visit.operator()<Packed>()` with the packed form of `type`.
template <class Visitor>
void with_packed_type(formats::TensorType type, Visitor visit) {
  formats::with_block(type, [&]<class Block>(const Block& /*tag*/) { visit.template operator()<PackedOf<Block>>(); });
}

/// The bytes of one group with `columns` columns, a whole number of blocks.
inline std::size_t packed_group_bytes(formats::TensorType type, std::size_t columns) {
  std::size_t bytes = 0;
  with_packed_type(type, [&]<class Packed>() { bytes = columns / Packed::columns * sizeof(Packed); });
  return bytes;
}

}  // namespace dunnock::cpu
