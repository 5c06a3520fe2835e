#include "backends/cpu/pack.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include "backends/cpu/packed_layout.h"
#include "formats/blocks.h"

namespace dunnock::cpu {
namespace {

// Packing decides how soon the first token comes, so it works on several rows at once, in the 16-byte vectors that
// every processor has.
using Four [[gnu::vector_size(16)]] = std::uint32_t;
using Eight [[gnu::vector_size(16)]] = std::uint16_t;

constexpr std::uint32_t each_byte = 0x01010101;

/// Interleaves the first or the second halves of two vectors.
template <std::size_t half, class Vector, std::size_t... lane>
Vector interleave(Vector a, Vector b, std::index_sequence<lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (half * sizeof...(lane) / 2 + lane / 2 + lane % 2 * sizeof...(lane))...);
}

/// Reads a vector from each of as many rows as it has lanes, and gives a vector for each column.
template <class Vector, std::size_t size = sizeof(Vector) / sizeof(Vector{}[0])>
std::array<Vector, size> transposed(const std::byte* first, std::size_t stride) {
  std::array<Vector, size> vectors;
#pragma GCC unroll 8
  for (std::size_t row = 0; row < size; ++row) std::memcpy(&vectors[row], first + row * stride, sizeof(Vector));
#pragma GCC unroll 3
  for (std::size_t round = 1; round < size; round *= 2) {
    const std::array<Vector, size> before = vectors;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < size / 2; ++i) {
      vectors[2 * i] = interleave<0>(before[i], before[i + size / 2], std::make_index_sequence<size>());
      vectors[2 * i + 1] = interleave<1>(before[i], before[i + size / 2], std::make_index_sequence<size>());
    }
  }
  return vectors;
}

/// Moves the fields of one stored block of four rows to their lanes. A field is named in the first row's block.
class FourRows {
 public:
  FourRows(std::size_t stride, std::size_t first_lane) : stride_(stride), first_lane_(first_lane) {}

  template <class Field, std::size_t count = sizeof(Field) / 4>
  std::array<Four, count> words(const Field& field) const {
    const auto* bytes = reinterpret_cast<const std::byte*>(&field);
    std::array<Four, count> result;
    if constexpr (count % 4 == 0) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < count; i += 4) {
        const auto four = transposed<Four>(bytes + 4 * i, stride_);
#pragma GCC unroll 4
        for (std::size_t j = 0; j < 4; ++j) result[i + j] = four[j];
      }
    } else {
      for (std::size_t i = 0; i < count; ++i) {
        const auto word = [&](std::size_t row) { return formats::load_block<std::uint32_t>(bytes + row * stride_, i); };
        result[i] = Four{word(0), word(1), word(2), word(3)};
      }
    }
    return result;
  }

  void put(Words& to, Four words) const { std::memcpy(to + first_lane_, &words, sizeof words); }

  template <class Value>
  void copy(Value (&to)[group_rows], const Value& field) const {
#pragma GCC unroll 4
    for (std::size_t row = 0; row < 4; ++row) {
      std::memcpy(static_cast<void*>(to + first_lane_ + row),
                  reinterpret_cast<const std::byte*>(&field) + row * stride_, sizeof field);
    }
  }

  /// `quad_at(quad)` gives the codes of four columns.
  template <int bits, class QuadAt>
  void put_codes(Words (&to)[bits], QuadAt quad_at) const {
#pragma GCC unroll 8
    for (int word = 0; word < bits; ++word) {
      Four packed = {};
#pragma GCC unroll 8
      for (int quad = 0; quad < block_quads; ++quad) {
        const QuadPart part = quad_part(bits, quad, word);
        if (part.mask != 0) packed |= (quad_at(quad) & static_cast<std::uint32_t>(part.mask)) << part.shift;
      }
      put(to[word], packed);
    }
  }

  /// Most 4-bit types already pair their codes as we do.
  template <std::size_t blocks, class Field>
  void copy_codes(Words (&to)[blocks][4], const Field& field) const {
    const auto stored = words(field);
#pragma GCC unroll 32
    for (std::size_t word = 0; word < 4 * blocks; ++word) put(to[word / 4][word % 4], stored[word]);
  }

  /// Calls `body(block, lane)` for each row.
  template <class Stored, class Body>
  void each(const Stored& first, Body body) const {
    for (std::size_t row = 0; row < 4; ++row)
      body(formats::load_block<Stored>(reinterpret_cast<const std::byte*>(&first) + row * stride_), first_lane_ + row);
  }

 private:
  std::size_t stride_;
  std::size_t first_lane_;
};

/// Whole words, four codes at a time, of what `formats::nibble` reads one by one.
template <std::size_t width, std::size_t count>
Four nibbles(const std::array<Four, count>& stored, std::size_t quad) {
  constexpr std::size_t words = width / 4;
  return (stored[quad / (2 * words) * words + quad % words] >> (quad / words % 2 * 4)) & (15 * each_byte);
}

/// The same for `formats::bit_pair`.
template <std::size_t width, std::size_t count>
Four bit_pairs(const std::array<Four, count>& stored, std::size_t quad) {
  constexpr std::size_t words = width / 4;
  return (stored[quad / (4 * words) * words + quad % words] >> (quad / words % 4 * 2)) & (3 * each_byte);
}

/// `quad_at(quad)` gives the codes of four of 256 columns.
template <int bits, class QuadAt>
void put_eight_blocks(const FourRows& rows, Words (&to)[8][bits], QuadAt quad_at) {
#pragma GCC unroll 8
  for (std::size_t block = 0; block < 8; ++block)
    rows.put_codes(to[block], [&](std::size_t quad) { return quad_at(8 * block + quad); });
}

template <class Packed, class Stored>
void put_five_bit_codes(const FourRows& rows, Packed& to, const Stored& from) {
  const auto low = rows.words(from.qs);
  const Four high = rows.words(from.qh)[0];
  rows.put_codes(to.codes[0], [&](std::size_t quad) {
    // Moves four adjacent bits each to bit 4 of its own byte.
    const Four four = (high >> (4 * quad)) & 15;
    const Four pairs = four << 4 | four << 11;
    return nibbles<16>(low, quad) | ((pairs | pairs << 14) & (16 * each_byte));
  });
}

template <class Stored>
void put_scales(const FourRows& rows, SixBitScalesAndMinimums& to, const Stored& from) {
  const auto [first, second, third] = rows.words(from.scales);
  const auto gather_nibbles = [](Four bytes) {
    const Four low = bytes & (15 * each_byte);
    const Four pairs = (low | low >> 4) & 0x00FF00FF;
    return (pairs | pairs >> 8) & 0xFFFF;
  };
  rows.copy(to.d, from.d);
  rows.copy(to.dmin, from.dmin);
  rows.put(to.bytes[0], (first & 0x3F3F3F3F) | (second & 0x30303030) << 2);
  rows.put(to.bytes[1], (third & 0x0F0F0F0F) | (first & 0xC0C0C0C0) >> 2 | (second & 0xC0C0C0C0));
  rows.put(to.nibbles, gather_nibbles(second) | gather_nibbles(third >> 4) << 16);
}

/// Q4_0 and IQ4_NL. The other types with this form have their own.
template <class Codes, int zero, class Stored>
void put(const FourRows& rows, PackedBlock<Codes, CentredScale<zero>>& to, const Stored& from) {
  rows.copy(to.scales.d, from.d);
  rows.copy_codes(to.codes, from.qs);
}

void put(const FourRows& rows, PackedOf<formats::BlockQ4_1>& to, const formats::BlockQ4_1& from) {
  rows.copy(to.scales.d, from.d);
  rows.copy(to.scales.minimum, from.m);
  rows.copy_codes(to.codes, from.qs);
}

void put(const FourRows& rows, PackedOf<formats::BlockQ5_0>& to, const formats::BlockQ5_0& from) {
  rows.copy(to.scales.d, from.d);
  put_five_bit_codes(rows, to, from);
}

void put(const FourRows& rows, PackedOf<formats::BlockQ5_1>& to, const formats::BlockQ5_1& from) {
  rows.copy(to.scales.d, from.d);
  rows.copy(to.scales.minimum, from.m);
  put_five_bit_codes(rows, to, from);
}

void put(const FourRows& rows, PackedOf<formats::BlockQ8_0>& to, const formats::BlockQ8_0& from) {
  rows.copy(to.scales.d, from.d);
  const auto codes = rows.words(from.qs);
  rows.put_codes(to.codes[0], [&](std::size_t quad) { return codes[quad] ^ (128 * each_byte); });
}

void put(const FourRows& rows, PackedOf<formats::BlockQ4_K>& to, const formats::BlockQ4_K& from) {
  put_scales(rows, to.scales, from);
  const auto codes = rows.words(from.qs);
  put_eight_blocks(rows, to.codes, [&](std::size_t quad) { return nibbles<32>(codes, quad); });
}

void put(const FourRows& rows, PackedOf<formats::BlockQ5_K>& to, const formats::BlockQ5_K& from) {
  put_scales(rows, to.scales, from);
  const auto low = rows.words(from.qs);
  const auto high = rows.words(from.qh);
  put_eight_blocks(rows, to.codes, [&](std::size_t quad) {
    return nibbles<32>(low, quad) | ((high[quad % 8] >> (quad / 8)) & each_byte) << 4;
  });
}

void put(const FourRows& rows, PackedOf<formats::BlockQ6_K>& to, const formats::BlockQ6_K& from) {
  rows.copy(to.scales.d, from.d);
  const auto scales = rows.words(from.scales);
  for (std::size_t word = 0; word < 4; ++word) rows.put(to.scales.bytes[word], scales[word]);
  const auto low = rows.words(from.ql);
  const auto high = rows.words(from.qh);
  put_eight_blocks(rows, to.codes,
                   [&](std::size_t quad) { return nibbles<64>(low, quad) | bit_pairs<32>(high, quad) << 4; });
}

void put(const FourRows& rows, PackedOf<formats::BlockIQ4_XS>& to, const formats::BlockIQ4_XS& from) {
  rows.copy(to.scales.d, from.d);
  rows.copy(to.scales.top_pairs, from.scales_high);
  rows.put(to.scales.nibbles, rows.words(from.scales_low)[0]);
  rows.copy_codes(to.codes, from.qs);
}

void put(const FourRows& rows, PackedOf<formats::BlockQ2_K>& to, const formats::BlockQ2_K& from) {
  rows.copy(to.scales.d, from.d);
  rows.copy(to.scales.dmin, from.dmin);
  const auto scales = rows.words(from.scales);
  for (std::size_t word = 0; word < 4; ++word) rows.put(to.scales.bytes[word], scales[word]);
  const auto codes = rows.words(from.qs);
  put_eight_blocks(rows, to.codes, [&](std::size_t quad) { return bit_pairs<32>(codes, quad); });
}

void put(const FourRows& rows, PackedOf<formats::BlockQ3_K>& to, const formats::BlockQ3_K& from) {
  rows.copy(to.scales.d, from.d);
  const auto scales = rows.words(from.scales);
  for (std::size_t word = 0; word < 4; ++word) {
    const Four six_bits = nibbles<8>(scales, word) | bit_pairs<4>(std::array{scales[2]}, word) << 4;
    // Takes each byte from 32, with no borrow from the next.
    rows.put(to.scales.bytes[word], (160 * each_byte - six_bits) ^ (128 * each_byte));
  }
  const auto low = rows.words(from.qs);
  const auto high = rows.words(from.qh);
  put_eight_blocks(rows, to.codes, [&](std::size_t quad) {
    return bit_pairs<32>(low, quad) | ((high[quad % 8] >> (quad / 8)) & each_byte) << 2;
  });
}

void put(const FourRows& rows, PackedOf<formats::BlockTQ1_0>& to, const formats::BlockTQ1_0& from) {
  rows.copy(to.scales.d, from.d);
  const auto fractions = rows.words(from.qs);
  put_eight_blocks(rows, to.codes, [&](std::size_t quad) {
    const auto [byte, power] = formats::BlockTQ1_0::place(4 * quad);
    const auto pairs = std::bit_cast<Eight>(fractions[byte / 4]);
    const auto digits = [&](Eight bytes) { return (((bytes * static_cast<std::uint16_t>(power)) & 255) * 3) >> 8; };
    return std::bit_cast<Four>(digits(pairs) | digits(pairs >> 8) << 8);
  });
}

void put(const FourRows& rows, PackedOf<formats::BlockTQ2_0>& to, const formats::BlockTQ2_0& from) {
  rows.copy(to.scales.d, from.d);
  const auto codes = rows.words(from.qs);
  put_eight_blocks(rows, to.codes, [&](std::size_t quad) { return bit_pairs<32>(codes, quad); });
}

void put(const FourRows& rows, PackedOf<formats::BlockMXFP4>& to, const formats::BlockMXFP4& from) {
  rows.copy_codes(to.codes, from.qs);
  rows.each(from, [&](const formats::BlockMXFP4& block, std::size_t lane) {
    // Blocks of zeros come with a subnormal scale, which some processors multiply a hundred times more slowly.
    const bool zeros = block.e < 2 && std::ranges::all_of(block.qs, [](int pair) { return (pair & 0x77) == 0; });
    to.scales.exponents[lane] = zeros ? 128 : block.e;
  });
}

/// The signs of eight values, each where the top bit of its digit would be in an entry of eight.
constexpr auto spread_signs = [] {
  std::array<std::uint32_t, 256> table = {};
  for (std::uint32_t signs = 0; signs < 256; ++signs) {
    for (std::size_t i = 0; i < 8; ++i) table[signs] |= ((signs >> i) & 1) << (formats::digit_shift(i) + 3);
  }
  return table;
}();

template <class Packed, formats::CodebookBlock Stored>
void put(const FourRows& rows, Packed& to, const Stored& first) {
  rows.each(first, [&](const Stored& from, std::size_t lane) {
    constexpr std::size_t entries = Packed::entries;
    constexpr std::size_t spans = Packed::Scales::spans;
    std::uint32_t scales[spans] = {};
    std::uint32_t words[std::extent_v<decltype(to.words)>] = {};
#pragma GCC unroll 8
    for (std::size_t block = 0; block < 8; ++block) {
      std::uint32_t* fields = words + Packed::fields(block);
#pragma GCC unroll 8
      for (std::size_t entry = 0; entry < entries; ++entry) {
        const std::size_t i = block * entries + entry;
        const unsigned index = from.index(i);
        fields[entry / 4] |= (index & 255) << (entry % 4 * 8);
        const unsigned sign = Packed::has_signs ? 0 : (from.signs(i) & 1) << 3;
        words[i * Packed::high_bits / 32] |= (index >> 8 | sign) << (i * Packed::high_bits % 32);
        if constexpr (Packed::has_signs) {
          if (entry < 4) fields[entries / 4] |= spread_signs[from.signs(4 * block + entry)] >> entry;
        }
      }
#pragma GCC unroll 2
      for (std::size_t span = block * spans; span < (block + 1) * spans; ++span) {
        const auto scale = static_cast<std::uint32_t>(from.scale(span * block_columns / spans / Stored::span_values));
        scales[span / 8] |= scale << (span % 8 * 4);
      }
    }
    to.scales.d[lane] = from.block_scale();
    for (std::size_t i = 0; i < spans; ++i) to.scales.nibbles[i][lane] = static_cast<std::int32_t>(scales[i]);
    for (std::size_t i = 0; i < std::size(words); ++i) to.words[i][lane] = static_cast<std::int32_t>(words[i]);
  });
}

template <class Stored, class Packed>
[[gnu::flatten]] void pack_rows(const std::byte* stored, std::size_t stride, std::size_t blocks, Packed* packed) {
  for (std::size_t block = 0; block < blocks; ++block) {
    for (std::size_t row = 0; row < group_rows; row += 4) {
      put({stride, row}, packed[block], reinterpret_cast<const Stored*>(stored + row * stride)[block]);
    }
  }
}

template <class Value>
[[gnu::flatten]] void pack_columns(const std::byte* stored, std::size_t stride, std::size_t columns,
                                   PackedColumn<Value>* packed) {
  using Vector = std::conditional_t<sizeof(Value) == 4, Four, Eight>;
  constexpr std::size_t size = sizeof(Vector) / sizeof(Value);
  std::size_t column = 0;
  for (; column + size <= columns; column += size) {
    for (std::size_t row = 0; row < group_rows; row += size) {
      const auto vectors = transposed<Vector>(stored + row * stride + column * sizeof(Value), stride);
#pragma GCC unroll 8
      for (std::size_t i = 0; i < size; ++i)
        std::memcpy(static_cast<void*>(packed[column + i].values + row), &vectors[i], sizeof(Vector));
    }
  }
  for (; column < columns; ++column) {
    for (std::size_t row = 0; row < group_rows; ++row) {
      packed[column].values[row] = formats::load_block<Value>(stored + row * stride, column);
    }
  }
}

}  // namespace

void pack_group(formats::TensorType type, const std::byte* stored, std::size_t stride, std::size_t rows,
                std::size_t columns, std::byte* packed) {
  std::vector<std::byte> padded;
  if (rows < group_rows || (reinterpret_cast<std::uintptr_t>(stored) | stride) % alignof(Half) != 0) {
    const std::size_t row_bytes = formats::stored_bytes(type, columns);
    padded.resize(group_rows * row_bytes);
    for (std::size_t row = 0; row < rows; ++row)
      std::copy_n(stored + row * stride, row_bytes, &padded[row * row_bytes]);
    stored = padded.data();
    stride = row_bytes;
  }
  formats::with_block(type, [&]<class Stored>(const Stored& /*tag*/) {
    auto* target = reinterpret_cast<PackedOf<Stored>*>(packed);
    if constexpr (Stored::values == 1) {
      pack_columns(stored, stride, columns, target);
    } else {
      pack_rows<Stored>(stored, stride, columns / Stored::values, target);
    }
  });
}

}  // namespace dunnock::cpu
