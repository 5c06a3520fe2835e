#include "backends/cpu/pack.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/packed_layout.h"
#include "formats/blocks.h"

namespace dunnock::cpu {
namespace {

using Quads = std::array<std::uint32_t, block_quads>;

constexpr std::uint32_t each_byte = 0x01010101;

std::uint32_t word_at(const void* bytes, std::size_t index) {
  std::uint32_t word = 0;
  std::memcpy(&word, static_cast<const std::byte*>(bytes) + 4 * index, 4);
  return word;
}

template <class QuadAt>
Quads make_quads(QuadAt quad_at) {
  return [&]<std::size_t... quad>(std::index_sequence<quad...>) {
    return Quads{quad_at(quad)...};
  }(std::make_index_sequence<block_quads>());
}

/// Whole words, four codes at a time, of what `formats::nibble` reads one by one.
template <std::size_t width>
std::uint32_t nibbles(const std::uint8_t* bytes, std::size_t quad) {
  constexpr std::size_t words = width / 4;
  return (word_at(bytes, quad / (2 * words) * words + quad % words) >> (quad / words % 2 * 4)) & (15 * each_byte);
}

/// Moves four adjacent bits each to bit 4 of its own byte.
std::uint32_t fifth_bits(const std::uint8_t* bits, std::size_t quad) {
  return ((word_at(bits, 0) >> (4 * quad)) & 15) * 0x02040810 & (16 * each_byte);
}

template <int bits, int word>
std::int32_t word_of(const Quads& quads) {
  return [&]<int... quad>(std::integer_sequence<int, quad...>) {
    return static_cast<std::int32_t>(
        (((quads[quad] & quad_part(bits, quad, word).mask) << quad_part(bits, quad, word).shift) | ...));
  }(std::make_integer_sequence<int, block_quads>());
}

template <int bits, class QuadAt>
void put_codes(Words (&codes)[bits], std::size_t row, QuadAt quad_at) {
  const Quads quads = make_quads(quad_at);
  [&]<int... word>(std::integer_sequence<int, word...>) {
    ((codes[word][row] = word_of<bits, word>(quads)), ...);
  }(std::make_integer_sequence<int, bits>());
}

/// Most 4-bit types already pair their codes as we do.
void copy_codes(Words (&codes)[4], std::size_t row, const std::uint8_t* stored) {
  for (std::size_t word = 0; word < 4; ++word) codes[word][row] = static_cast<std::int32_t>(word_at(stored, word));
}

void put_scales(SixBitScalesAndMinimums& to, std::size_t row, Half d, Half dmin, const formats::GroupScales& from) {
  const std::uint32_t first = word_at(from.bits.data(), 0);
  const std::uint32_t second = word_at(from.bits.data(), 1);
  const std::uint32_t third = word_at(from.bits.data(), 2);
  const auto gather_nibbles = [](std::uint32_t bytes) {
    const std::uint32_t low = bytes & (15 * each_byte);
    const std::uint32_t pairs = (low | low >> 4) & 0x00FF00FF;
    return (pairs | pairs >> 8) & 0xFFFF;
  };
  to.d[row] = d;
  to.dmin[row] = dmin;
  to.bytes[0][row] = static_cast<std::int32_t>((first & 0x3F3F3F3F) | (second & 0x30303030) << 2);
  to.bytes[1][row] =
      static_cast<std::int32_t>((third & 0x0F0F0F0F) | (first & 0xC0C0C0C0) >> 2 | (second & 0xC0C0C0C0));
  to.nibbles[row] = static_cast<std::int32_t>(gather_nibbles(second) | gather_nibbles(third >> 4) << 16);
}

template <class Value>
void put(PackedColumn<Value>& to, std::size_t row, const Value& from) {
  to.values[row] = from;
}

void put(PackedQ4_0& to, std::size_t row, const formats::BlockQ4_0& from) {
  to.scales.d[row] = from.d;
  copy_codes(to.codes[0], row, from.qs.data());
}

void put(PackedQ4_1& to, std::size_t row, const formats::BlockQ4_1& from) {
  to.scales.d[row] = from.d;
  to.scales.minimum[row] = from.m;
  copy_codes(to.codes[0], row, from.qs.data());
}

void put(PackedQ5_0& to, std::size_t row, const formats::BlockQ5_0& from) {
  to.scales.d[row] = from.d;
  put_codes(to.codes[0], row, [&](auto q) { return nibbles<16>(from.qs.data(), q) | fifth_bits(from.qh.data(), q); });
}

void put(PackedQ5_1& to, std::size_t row, const formats::BlockQ5_1& from) {
  to.scales.d[row] = from.d;
  to.scales.minimum[row] = from.m;
  put_codes(to.codes[0], row, [&](auto q) { return nibbles<16>(from.qs.data(), q) | fifth_bits(from.qh.data(), q); });
}

void put(PackedQ8_0& to, std::size_t row, const formats::BlockQ8_0& from) {
  to.scales.d[row] = from.d;
  put_codes(to.codes[0], row, [&](auto q) { return word_at(from.qs.data(), q) ^ (128 * each_byte); });
}

void put(PackedQ4_K& to, std::size_t row, const formats::BlockQ4_K& from) {
  put_scales(to.scales, row, from.d, from.dmin, from.scales);
#pragma GCC unroll 8
  for (std::size_t block = 0; block < 8; ++block) {
    put_codes(to.codes[block], row, [&](auto q) { return nibbles<32>(from.qs.data(), 8 * block + q); });
  }
}

void put(PackedQ5_K& to, std::size_t row, const formats::BlockQ5_K& from) {
  put_scales(to.scales, row, from.d, from.dmin, from.scales);
#pragma GCC unroll 8
  for (std::size_t block = 0; block < 8; ++block) {
    put_codes(to.codes[block], row, [&](auto q) {
      return nibbles<32>(from.qs.data(), 8 * block + q) | ((word_at(from.qh.data(), q) >> block) & each_byte) << 4;
    });
  }
}

void put(PackedQ6_K& to, std::size_t row, const formats::BlockQ6_K& from) {
  to.scales.d[row] = from.d;
  for (std::size_t word = 0; word < 4; ++word) {
    to.scales.bytes[word][row] = static_cast<std::int32_t>(word_at(from.scales.data(), word));
  }
#pragma GCC unroll 8
  for (std::size_t block = 0; block < 8; ++block) {
    put_codes(to.codes[block], row, [&](auto q) {
      const std::uint32_t top = word_at(from.qh.data(), block / 4 * 8 + q) >> (block % 4 * 2);
      return nibbles<64>(from.ql.data(), 8 * block + q) | (top & (3 * each_byte)) << 4;
    });
  }
}

void put(PackedIQ4_NL& to, std::size_t row, const formats::BlockIQ4_NL& from) {
  to.scales.d[row] = from.d;
  copy_codes(to.codes[0], row, from.qs.data());
}

void put(PackedIQ4_XS& to, std::size_t row, const formats::BlockIQ4_XS& from) {
  to.scales.d[row] = from.d;
  to.scales.top_pairs[row] = from.scales_high;
  to.scales.nibbles[row] = static_cast<std::int32_t>(word_at(from.scales_low.data(), 0));
  for (std::size_t block = 0; block < 8; ++block) copy_codes(to.codes[block], row, from.qs.data() + 16 * block);
}

template <class Packed>
[[gnu::flatten]] void pack_rows(const std::byte* stored, std::size_t stride, std::size_t rows, std::size_t blocks,
                                Packed* packed) {
  using Stored = typename Packed::Stored;
  static_assert(sizeof(Packed) == group_rows * sizeof(Stored));
  // Stretches of a row are read in order, while what they are scattered over stays in the first cache.
  constexpr std::size_t stretch = 8192 / sizeof(Packed);
  for (std::size_t first = 0; first < blocks; first += stretch) {
    const std::size_t end = std::min(blocks, first + stretch);
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t block = first; block < end; ++block) {
        put(packed[block], row, formats::load_block<Stored>(stored + row * stride, block));
      }
    }
  }
}

}  // namespace

void pack_group(formats::TensorType type, const std::byte* stored, std::size_t stride, std::size_t rows,
                std::size_t columns, std::byte* packed) {
  with_packed_type(type, [&]<class Packed>() {
    pack_rows(stored, stride, rows, columns / Packed::columns, reinterpret_cast<Packed*>(packed));
  });
}

}  // namespace dunnock::cpu
