#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dunnock/token.h"

// GGUF's blocks of 256 values that are looked up, eight or four at a time, in a codebook. For all of them,
//
//   value = block_scale() * (2 * scale(span) + 1) * unit * levels[digit + 8 * sign]
//
// where `span` is i / span_values, `digit` belongs to the codebook's entry `index(i / entry_values)`, and `sign` is a
// bit of `signs(i / 8)`.
namespace dunnock::formats {

/// What each code of four bits stands for.
using Levels = std::array<std::int8_t, 16>;

/// The levels of codes whose top bit is a sign.
constexpr Levels with_signs(Levels magnitudes) {
  for (std::size_t i = 0; i < 8; ++i) magnitudes[8 + i] = static_cast<std::int8_t>(-magnitudes[i]);
  return magnitudes;
}

/// Of an entry's digits, the first four are the low halves of its bytes, and any others the high halves.
constexpr std::size_t digit_shift(std::size_t i) { return i % 4 * 8 + i / 4 * 4; }

template <std::size_t size>
struct Codebook {
  std::uint32_t entries[size];

  unsigned digit(std::size_t index, std::size_t i) const { return (entries[index] >> digit_shift(i)) & 7; }
};

extern const Codebook<2048> iq1_codebook;
extern const Codebook<256> iq2_xxs_codebook;
extern const Codebook<512> iq2_xs_codebook;
extern const Codebook<1024> iq2_s_codebook;
extern const Codebook<256> iq3_xxs_codebook;
extern const Codebook<512> iq3_s_codebook;

template <class Block>
concept CodebookBlock = requires { Block::codebook; };

template <std::size_t entry, std::size_t span, int units>
struct CodebookShape {
  static constexpr std::size_t values = 256;
  static constexpr std::size_t entry_values = entry;
  static constexpr std::size_t span_values = span;
  static constexpr float unit = 1.0F / units;
};

/// Eight signs from the lowest seven bits, since the number of negative values is even.
inline unsigned even_signs(unsigned bits) { return (bits & 127) | (__builtin_parity(bits & 127) << 7); }

/// Those of 32 values: four times seven bits of signs, and four of a scale.
struct SignsAndScale {
  std::array<std::uint16_t, 2> halves;

  unsigned signs(std::size_t i) const { return even_signs((halves[0] | (unsigned{halves[1]} << 16)) >> (7 * i)); }
  int scale() const { return halves[1] >> 12; }
};

/// In eighths: -1, 0 or 1, moved up by an eighth, or down where the sign is set. An entry's values share their sign.
inline constexpr Levels iq1_levels = {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7};

struct BlockIQ1_S : CodebookShape<8, 32, 8> {
  static constexpr const auto& codebook = iq1_codebook;
  static constexpr Levels levels = iq1_levels;
  Half d;
  std::array<std::uint8_t, 32> qs;
  std::array<std::uint16_t, 8> qh;  ///< Three more bits of four indices, three of a scale, and a sign.

  Half block_scale() const { return d; }
  unsigned index(std::size_t i) const { return qs[i] | (((qh[i / 4] >> (i % 4 * 3)) & 7) << 8); }
  unsigned signs(std::size_t i) const { return (qh[i / 4] >> 15) * 255; }
  int scale(std::size_t span) const { return (qh[span] >> 12) & 7; }
};

struct BlockIQ1_M : CodebookShape<8, 16, 8> {
  static constexpr const auto& codebook = iq1_codebook;
  static constexpr Levels levels = iq1_levels;
  std::array<std::uint8_t, 32> qs;
  std::array<std::uint8_t, 16> qh;      ///< Twice three more bits of an index, and a sign.
  std::array<std::uint16_t, 4> scales;  ///< Four scales of three bits, and a quarter of the block's scale.

  Half block_scale() const {
    unsigned bits = 0;
    for (std::size_t i = 0; i < 4; ++i) bits |= (scales[i] >> 12) << (4 * i);
    return {static_cast<std::uint16_t>(bits)};
  }
  unsigned index(std::size_t i) const { return qs[i] | (((qh[i / 2] >> (i % 2 * 4)) & 7) << 8); }
  unsigned signs(std::size_t i) const { return ((qh[i / 2] >> (i % 2 * 4 + 3)) & 1) * 255; }
  int scale(std::size_t span) const { return (scales[span / 4] >> (span % 4 * 3)) & 7; }
};

inline constexpr Levels iq2_levels = with_signs({8, 25, 43});

struct BlockIQ2_XXS : CodebookShape<8, 32, 8> {
  static constexpr const auto& codebook = iq2_xxs_codebook;
  static constexpr Levels levels = iq2_levels;
  struct Span {
    std::array<std::uint8_t, 4> qs;
    SignsAndScale rest;
  };
  Half d;
  std::array<Span, 8> spans;

  Half block_scale() const { return d; }
  unsigned index(std::size_t i) const { return spans[i / 4].qs[i % 4]; }
  unsigned signs(std::size_t i) const { return spans[i / 4].rest.signs(i % 4); }
  int scale(std::size_t span) const { return spans[span].rest.scale(); }
};

struct BlockIQ2_XS : CodebookShape<8, 16, 8> {
  static constexpr const auto& codebook = iq2_xs_codebook;
  static constexpr Levels levels = iq2_levels;
  Half d;
  std::array<std::uint16_t, 32> qs;
  std::array<std::uint8_t, 8> scales;

  Half block_scale() const { return d; }
  unsigned index(std::size_t i) const { return qs[i] & 511; }
  unsigned signs(std::size_t i) const { return even_signs(qs[i] >> 9); }
  int scale(std::size_t span) const { return (scales[span / 2] >> (span % 2 * 4)) & 15; }
};

struct BlockIQ2_S : CodebookShape<8, 16, 8> {
  static constexpr const auto& codebook = iq2_s_codebook;
  static constexpr Levels levels = iq2_levels;
  Half d;
  std::array<std::uint8_t, 32> qs;
  std::array<std::uint8_t, 32> sign_bits;
  std::array<std::uint8_t, 8> qh;
  std::array<std::uint8_t, 8> scales;

  Half block_scale() const { return d; }
  unsigned index(std::size_t i) const { return qs[i] | (((qh[i / 4] >> (i % 4 * 2)) & 3) << 8); }
  unsigned signs(std::size_t i) const { return sign_bits[i]; }
  int scale(std::size_t span) const { return (scales[span / 2] >> (span % 2 * 4)) & 15; }
};

struct BlockIQ3_XXS : CodebookShape<4, 32, 4> {
  static constexpr const auto& codebook = iq3_xxs_codebook;
  static constexpr Levels levels = with_signs({4, 12, 20, 28, 36, 44, 52, 62});
  Half d;
  std::array<std::uint8_t, 64> qs;
  std::array<SignsAndScale, 8> rest;

  Half block_scale() const { return d; }
  unsigned index(std::size_t i) const { return qs[i]; }
  unsigned signs(std::size_t i) const { return rest[i / 4].signs(i % 4); }
  int scale(std::size_t span) const { return rest[span].scale(); }
};

struct BlockIQ3_S : CodebookShape<4, 32, 1> {
  static constexpr const auto& codebook = iq3_s_codebook;
  static constexpr Levels levels = with_signs({1, 3, 5, 7, 9, 11, 13, 15});
  Half d;
  std::array<std::uint8_t, 64> qs;
  std::array<std::uint8_t, 8> qh;
  std::array<std::uint8_t, 32> sign_bits;
  std::array<std::uint8_t, 4> scales;

  Half block_scale() const { return d; }
  unsigned index(std::size_t i) const { return qs[i] | (((qh[i / 8] >> (i % 8)) & 1) << 8); }
  unsigned signs(std::size_t i) const { return sign_bits[i]; }
  int scale(std::size_t span) const { return (scales[span / 2] >> (span % 2 * 4)) & 15; }
};

static_assert(sizeof(BlockIQ1_S) == 50 && sizeof(BlockIQ1_M) == 56 && sizeof(BlockIQ2_XXS) == 66);
static_assert(sizeof(BlockIQ2_XS) == 74 && sizeof(BlockIQ2_S) == 82 && sizeof(BlockIQ3_XXS) == 98);
static_assert(sizeof(BlockIQ3_S) == 110);

}  // namespace dunnock::formats
