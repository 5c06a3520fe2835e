#pragma once

#include <cstddef>
#include <cstdint>

#include "dunnock/token.h"
#include "formats/blocks.h"
#include "formats/tensor_type.h"

// How weights lie in memory. Rows come in groups of 16, one in each vector lane, and a group is a series of blocks that
// walks along its rows. A block has as many bytes as the 16 stored blocks that it was made from.
//
// Every quantized type comes down to `value = scale * (code - zero)` or, where `zero` is 0, to `scale * code +
// minimum`, with unsigned codes, over spans of 32 or 16 columns. The types differ only in the width of a code and in
// how scales are kept.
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

template <int zero_code>
struct CentredScale {
  static constexpr int zero = zero_code;
  static constexpr std::size_t blocks = 1;
  Halves d;
};

struct ScaleAndMinimum {
  static constexpr int zero = 0;
  static constexpr std::size_t blocks = 1;
  Halves d;
  Halves minimum;
};

/// scale = d * s and minimum = -dmin * m, with six bits of each for each block. A byte of `bytes` has s under the top
/// two bits of m, and a nibble of `nibbles` has the rest of m.
struct SixBitScalesAndMinimums {
  static constexpr int zero = 0;
  static constexpr std::size_t blocks = 8;
  Halves d;
  Halves dmin;
  Words bytes[2];
  Words nibbles;
};

/// scale = d * s, with a signed byte s for each half of a block.
struct HalfBlockScales {
  static constexpr int zero = 32;
  static constexpr std::size_t blocks = 8;
  Halves d;
  Words bytes[4];
};

/// scale = d * (s - 32), with six bits of s for each block.
struct SixBitScales {
  static constexpr int zero = 128;
  static constexpr std::size_t blocks = 8;
  Halves d;
  std::uint16_t top_pairs[group_rows];
  Words nibbles;
};

/// Indexed codes stand for `iq4_levels[code] + 128`.
template <class StoredBlock, class BlockScales>
struct PackedBlock {
  using Stored = StoredBlock;
  using Scales = BlockScales;
  static constexpr int bits = Stored::codes.bits;
  static constexpr bool indexed = Stored::codes.scaling == formats::Scaling::table;
  static constexpr std::size_t columns = Scales::blocks * block_columns;

  Scales scales;
  Words codes[Scales::blocks][bits];
};

/// One column of floats.
template <class Value>
struct PackedColumn {
  using Stored = Value;
  static constexpr std::size_t columns = 1;
  Value values[group_rows];
};

using PackedF32 = PackedColumn<float>;
using PackedF16 = PackedColumn<Half>;

// The packed form of each stored block. These are only declared.
PackedF32 packed_form(formats::BlockF32);
PackedF16 packed_form(formats::BlockF16);
PackedColumn<std::uint16_t> packed_form(formats::BlockBF16);
PackedBlock<formats::BlockQ4_0, CentredScale<8>> packed_form(formats::BlockQ4_0);
PackedBlock<formats::BlockQ4_1, ScaleAndMinimum> packed_form(formats::BlockQ4_1);
PackedBlock<formats::BlockQ5_0, CentredScale<16>> packed_form(formats::BlockQ5_0);
PackedBlock<formats::BlockQ5_1, ScaleAndMinimum> packed_form(formats::BlockQ5_1);
PackedBlock<formats::BlockQ8_0, CentredScale<128>> packed_form(formats::BlockQ8_0);
PackedBlock<formats::BlockQ4_K, SixBitScalesAndMinimums> packed_form(formats::BlockQ4_K);
PackedBlock<formats::BlockQ5_K, SixBitScalesAndMinimums> packed_form(formats::BlockQ5_K);
PackedBlock<formats::BlockQ6_K, HalfBlockScales> packed_form(formats::BlockQ6_K);
PackedBlock<formats::BlockIQ4_NL, CentredScale<128>> packed_form(formats::BlockIQ4_NL);
PackedBlock<formats::BlockIQ4_XS, SixBitScales> packed_form(formats::BlockIQ4_XS);

template <class Block>
using PackedOf = decltype(packed_form(Block()));

/// Calls `visit.operator()<Packed>()` with the packed form of `type`.
template <class Visitor>
void with_packed_type(formats::TensorType type, Visitor visit) {
  formats::with_block(type, [&]<class Block>(const Block& /*tag*/) { visit.template operator()<PackedOf<Block>>(); });
}

}  // namespace dunnock::cpu
