#pragma once

// The arithmetic of a matrix product: how one group of packed rows adds to the sums of a few tokens. Every path through
// the kernels comes here, and so agrees with the others.

#include "backends/cpu/kernels/dot.h"

namespace dunnock::cpu {
inline namespace DUNNOCK_SET {

// Float weights advance a column at a time.

DUNNOCK_INLINE F32 values_of(const PackedF32& column) { return load(column.values); }
DUNNOCK_INLINE F32 values_of(const PackedF16& column) { return load(column.values); }
DUNNOCK_INLINE F32 values_of(const PackedBF16& column) { return simd::load_bfloat(column.values); }

template <class Value, std::size_t tokens>
DUNNOCK_INLINE void accumulate(const PackedColumn<Value>* group, std::size_t column, const float* input,
                               std::size_t stride, F32 (&sums)[tokens]) {
  const F32 weights = values_of(group[column]);
  unroll<tokens>([&](auto token) { sums[token] = fma(weights, splat(input[token * stride + column]), sums[token]); });
}

template <class Value>
DUNNOCK_INLINE void unpack(const PackedColumn<Value>* group, std::size_t column, PackedF32& unpacked) {
  store(unpacked.values, values_of(group[column]));
}

// Quantized weights advance 32 columns at a time, through one or two spans with their own scale.

struct SpanScale {
  F32 scale;
  F32 minimum;
};

template <int zero>
DUNNOCK_INLINE SpanScale scale_of(const CentredScale<zero>& scales, std::size_t /*span*/) {
  const F32 scale = load(scales.d);
  return {scale, scale * splat(float{-zero})};
}

DUNNOCK_INLINE SpanScale scale_of(const ScaleAndMinimum& scales, std::size_t /*span*/) {
  return {load(scales.d), load(scales.minimum)};
}

DUNNOCK_INLINE SpanScale scale_of(const SixBitScalesAndMinimums& scales, std::size_t span) {
  const I32 byte = load(scales.bytes[span / 4]) >> static_cast<int>(span % 4 * 8);
  const I32 minimum = ((byte >> 2) & splat(0x30)) | ((load(scales.nibbles) >> static_cast<int>(span * 4)) & splat(15));
  return {load(scales.d) * to_float(byte & splat(63)), load(scales.dmin) * to_float(splat(0) - minimum)};
}

DUNNOCK_INLINE SpanScale scale_of(const HalfBlockScales& scales, std::size_t span) {
  const F32 scale =
      load(scales.d) * to_float((load(scales.bytes[span / 4]) << static_cast<int>(24 - span % 4 * 8)) >> 24);
  return {scale, scale * splat(-32.0F)};
}

DUNNOCK_INLINE SpanScale scale_of(const SixBitScales& scales, std::size_t span) {
  const I32 top = bits_of(simd::load_bfloat(scales.top_pairs)) >> static_cast<int>(12 + span * 2);
  const I32 rest = load(scales.nibbles) >> static_cast<int>(span * 4);
  const F32 scale = load(scales.d) * to_float(((top & splat(0x30)) | (rest & splat(15))) - splat(32));
  return {scale, scale * splat(-128.0F)};
}

/// A block with its codes and scales decoded, for many tokens to use.
template <int code_bits, std::size_t spans>
struct UnpackedBlock {
  struct Scales {
    static constexpr std::size_t blocks = 1;
    SpanScale span[spans];
  };
  static constexpr int bits = code_bits;
  static constexpr bool indexed = false;
  static constexpr std::size_t columns = block_columns;

  I32 quads[block_quads];
  Scales scales;
};

template <class Scales>
  requires requires(Scales scales) { scales.span; }
DUNNOCK_INLINE SpanScale scale_of(const Scales& scales, std::size_t span) {
  return scales.span[span];
}

template <class Packed>
concept Quantized = requires { Packed::bits; };

template <Quantized Packed>
constexpr int value_bits = Packed::indexed ? 8 : Packed::bits;

/// Only the 6-bit type has a scale for each half of a block.
template <Quantized Packed>
constexpr std::size_t block_spans = Packed::bits == 6 ? 2 : 1;

template <std::size_t quad, int bits, std::size_t spans>
DUNNOCK_INLINE I32 codes_of(const UnpackedBlock<bits, spans>& unpacked, std::size_t /*block*/) {
  return unpacked.quads[quad];
}

template <std::size_t quad, class Stored, class Scales, int bits, bool indexed>
DUNNOCK_INLINE I32 codes_of(const PackedBlock<Stored, Scales, bits, indexed>& packed, std::size_t block) {
  I32 codes = splat(0);
  unroll<bits>([&](auto word) {
    constexpr QuadPart part = quad_part(bits, quad, word);
    if constexpr (part.mask != 0) codes = codes | ((load(packed.codes[block][word]) >> part.shift) & splat(part.mask));
  });
  if constexpr (indexed) {
    static constexpr auto levels = [] {
      struct {
        std::uint8_t entries[16];
      } table = {};
      for (std::size_t i = 0; i < 16; ++i) table.entries[i] = static_cast<std::uint8_t>(formats::iq4_levels[i] + 128);
      return table;
    }();
    return look_up(levels.entries, codes);
  }
  return codes;
}

template <Quantized Packed, std::size_t tokens>
DUNNOCK_INLINE void accumulate(const Packed* group, std::size_t step, const InputBlock* input, std::size_t stride,
                               F32 (&sums)[tokens]) {
  constexpr std::size_t spans = block_spans<Packed>;
  constexpr std::size_t quads = block_quads / spans;
  const Packed& packed = group[step / Packed::Scales::blocks];
  const std::size_t block = step % Packed::Scales::blocks;
  unroll<spans>([&](auto span) {
    I32 products[tokens];
    const auto codes = [&](auto quad) { return codes_of<quad>(packed, block); };
    dot<value_bits<Packed>, span * quads, quads>(codes, input + step, stride, products);
    const SpanScale weights = scale_of(packed.scales, block * spans + span);
    unroll<tokens>([&](auto token) {
      const InputBlock& x = input[token * stride + step];
      sums[token] = fma(weights.minimum, splat(spans == 1 ? x.sum : x.half_sums[span]), sums[token]);
      sums[token] = fma(to_float(products[token]), weights.scale * splat(x.scale), sums[token]);
    });
  });
}

template <Quantized Packed, class Unpacked>
DUNNOCK_INLINE void unpack(const Packed* group, std::size_t step, Unpacked& unpacked) {
  constexpr std::size_t spans = block_spans<Packed>;
  const Packed& packed = group[step / Packed::Scales::blocks];
  const std::size_t block = step % Packed::Scales::blocks;
  unroll<block_quads>([&](auto quad) { unpacked.quads[quad] = codes_of<quad>(packed, block); });
  unroll<spans>([&](auto span) { unpacked.scales.span[span] = scale_of(packed.scales, block * spans + span); });
}

}  // namespace DUNNOCK_SET
}  // namespace dunnock::cpu
