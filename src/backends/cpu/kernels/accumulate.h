#pragma once

// The arithmetic of a matrix product: how a few groups of packed rows add to the sums of a few tokens. Every path
// through the kernels comes here, and so agrees with the others.

#include "backends/cpu/kernels/dot.h"

namespace dunnock::cpu::inline DUNNOCK_SET {

template <std::size_t groups, std::size_t tokens>
inline void clear(F32 (&sums)[groups][tokens]) {
  DUNNOCK_UNROLLED (i, groups) {
    DUNNOCK_UNROLLED (token, tokens) sums[i][token] = splat(0.0F);
  }
}

template <std::size_t groups, std::size_t tokens>
inline void copy(const F32 (&from)[groups][tokens], F32 (&to)[groups][tokens]) {
  DUNNOCK_UNROLLED (i, groups) {
    DUNNOCK_UNROLLED (token, tokens) to[i][token] = from[i][token];
  }
}

template <std::size_t groups, std::size_t tokens>
inline void store(float* output, std::size_t group_stride, std::size_t token_stride,
                  const F32 (&sums)[groups][tokens]) {
  DUNNOCK_UNROLLED (token, tokens) {
    DUNNOCK_UNROLLED (i, groups) store(output + token * token_stride + i * group_stride, sums[i][token]);
  }
}

// Float weights advance a column at a time.

inline F32 values_of(const PackedF32& column) { return load(column.values); }
inline F32 values_of(const PackedF16& column) { return load(column.values); }
inline F32 values_of(const PackedOf<formats::BlockBF16>& column) { return simd::load_bfloat(column.values); }

/// Group g's column is `packed[g * spacing + column]`, and token t's value is `input[t * stride + column]`.
template <class Value, std::size_t groups, std::size_t tokens>
inline void accumulate(const PackedColumn<Value>* packed, std::size_t spacing, std::size_t column, const float* input,
                       std::size_t stride, F32 (&sums)[groups][tokens]) {
  F32 weights[groups];
  DUNNOCK_UNROLLED (group, groups) weights[group] = values_of(packed[group * spacing + column]);
  DUNNOCK_UNROLLED (token, tokens) {
    const F32 x = splat(input[token * stride + column]);
    DUNNOCK_UNROLLED (group, groups) sums[group][token] = fma(weights[group], x, sums[group][token]);
  }
}

template <class Value>
inline void unpack(const PackedColumn<Value>* group, std::size_t column, PackedF32& unpacked) {
  store(unpacked.values, values_of(group[column]));
}

// Quantized weights advance 32 columns at a time, through one or two spans with their own scale.

struct SpanScale {
  F32 scale;
  F32 offset;   ///< Takes `simd::rounding_shift` out of a product with `scale`. It is exact, as a scale has at most 19
                ///< bits.
  F32 minimum;  ///< Unused unless the type's zero is 0.
};

inline SpanScale span_scale(const F32& scale, const F32& minimum = splat(0.0F)) {
  return {scale, scale * splat(-simd::rounding_shift), minimum};
}

template <int zero>
inline SpanScale scale_of(const CentredScale<zero>& scales, std::size_t /*span*/) {
  return span_scale(load(scales.d));
}

inline SpanScale scale_of(const ScaleAndMinimum& scales, std::size_t /*span*/) {
  return span_scale(load(scales.d), load(scales.minimum));
}

inline SpanScale scale_of(const SixBitScalesAndMinimums& scales, std::size_t span) {
  const I32 byte = load(scales.bytes[span / 4]) >> static_cast<int>(span % 4 * 8);
  const I32 minimum = ((byte >> 2) & splat(0x30)) | ((load(scales.nibbles) >> static_cast<int>(span * 4)) & splat(15));
  return span_scale(load(scales.d) * to_float(byte & splat(63)), load(scales.dmin) * to_float(splat(0) - minimum));
}

inline SpanScale scale_of(const HalfBlockScales& scales, std::size_t span) {
  const F32 scale =
      load(scales.d) * to_float((load(scales.bytes[span / 4]) << static_cast<int>(24 - span % 4 * 8)) >> 24);
  return span_scale(scale);
}

inline SpanScale scale_of(const SixBitScales& scales, std::size_t span) {
  const I32 top = bits_of(simd::load_bfloat(scales.top_pairs)) >> static_cast<int>(12 + span * 2);
  const I32 rest = load(scales.nibbles) >> static_cast<int>(span * 4);
  const F32 scale = load(scales.d) * to_float(((top & splat(0x30)) | (rest & splat(15))) - splat(32));
  return span_scale(scale);
}

/// A block with its codes and scales decoded, for many tokens to use.
template <int code_bits, std::size_t spans, int zero_code>
struct UnpackedBlock {
  struct Scales {
    static constexpr int zero = zero_code;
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
inline const SpanScale& scale_of(const Scales& scales, std::size_t span) {
  return scales.span[span];
}

template <class Packed>
concept Quantized = requires { Packed::bits; };

template <Quantized Packed>
constexpr int value_bits = Packed::indexed ? 8 : Packed::bits;

/// Only the 6-bit type has a scale for each half of a block.
template <Quantized Packed>
constexpr std::size_t block_spans = Packed::bits == 6 ? 2 : 1;

template <int bits, std::size_t spans, int zero>
inline I32 codes_of(const UnpackedBlock<bits, spans, zero>& unpacked, std::size_t /*block*/, std::size_t quad) {
  return unpacked.quads[quad];
}

template <class Stored, class Scales, class Packed = PackedBlock<Stored, Scales>>
inline I32 codes_of(const PackedBlock<Stored, Scales>& packed, std::size_t block, std::size_t quad) {
  I32 codes = splat(0);
  DUNNOCK_UNROLLED (word, Packed::bits) {
    const QuadPart part = quad_part(Packed::bits, static_cast<int>(quad), static_cast<int>(word));
    if (part.mask != 0) codes = codes | ((load(packed.codes[block][word]) >> part.shift) & splat(part.mask));
  }
  if constexpr (Packed::indexed) {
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

template <Quantized Packed, std::size_t groups, std::size_t tokens>
inline void accumulate(const Packed* packed, std::size_t spacing, std::size_t step, const InputBlock* input,
                       std::size_t stride, F32 (&sums)[groups][tokens]) {
  constexpr std::size_t spans = block_spans<Packed>;
  constexpr std::size_t quads = block_quads / spans;
  constexpr int zero = Packed::Scales::zero;
  const Packed* first = packed + step / Packed::Scales::blocks;
  const std::size_t block = step % Packed::Scales::blocks;
  const auto codes = [&](std::size_t group, std::size_t quad) { return codes_of(first[group * spacing], block, quad); };
  DUNNOCK_UNROLLED (span, spans) {
    I32 products[groups][tokens];
    dot<value_bits<Packed>, quads>(codes, span * quads, start_index(zero, span), input + step, stride, products);
    DUNNOCK_UNROLLED (group, groups) {
      const SpanScale& weights = scale_of(first[group * spacing].scales, block * spans + span);
      DUNNOCK_UNROLLED (token, tokens) {
        const InputBlock& x = input[token * stride + step];
        F32 term = fma(from_bits(products[group][token]), weights.scale, weights.offset);
        if constexpr (zero == 0) term = fma(weights.minimum, splat(x.sum), term);
        sums[group][token] = fma(term, splat(x.scale), sums[group][token]);
      }
    }
  }
}

template <Quantized Packed, class Unpacked>
inline void unpack(const Packed* group, std::size_t step, Unpacked& unpacked) {
  constexpr std::size_t spans = block_spans<Packed>;
  const Packed& packed = group[step / Packed::Scales::blocks];
  const std::size_t block = step % Packed::Scales::blocks;
  DUNNOCK_UNROLLED (quad, block_quads) unpacked.quads[quad] = codes_of(packed, block, quad);
  DUNNOCK_UNROLLED (span, spans) unpacked.scales.span[span] = scale_of(packed.scales, block * spans + span);
}

}  // namespace dunnock::cpu::inline DUNNOCK_SET
