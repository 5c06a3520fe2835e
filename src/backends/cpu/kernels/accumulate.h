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
inline F32 values_of(const PackedColumn<std::int16_t>& column) { return to_float(load(column.values)); }

/// Group g's column is `packed[g * spacing + column]`, and token t's value is `input[t * stride + column]`.
template <class Value, std::size_t groups, std::size_t tokens>
DUNNOCK_FLATTENED void accumulate(const PackedColumn<Value>* packed, std::size_t spacing, std::size_t column,
                                  const float* input, std::size_t stride, F32 (&sums)[groups][tokens]) {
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

template <int zero, std::size_t blocks>
inline SpanScale scale_of(const CentredScale<zero, blocks>& scales, std::size_t /*span*/) {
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

inline SpanScale scale_of(const FactorsAndMinimums& scales, std::size_t span) {
  const I32 minimum = (load(scales.bytes[span / 4]) >> static_cast<int>(span % 4 * 8 + 4)) & splat(15);
  return span_scale(load(scales.d), load(scales.dmin) * splat(-1.0F) * to_float(minimum));
}

inline I32 factor_of(const FactorsAndMinimums& scales, std::size_t half) {
  return (load(scales.bytes[half / 4]) >> static_cast<int>(half % 4 * 8)) & splat(15);
}

inline SpanScale scale_of(const SignedFactors& scales, std::size_t /*span*/) {
  return span_scale(load(scales.d) * splat(-1.0F));
}

inline I32 factor_of(const SignedFactors& scales, std::size_t half) {
  return (load(scales.bytes[half / 4]) << static_cast<int>(24 - half % 4 * 8)) >> 24;
}

inline SpanScale scale_of(const PowerOfTwoScale& scales, std::size_t /*span*/) {
  // A float's exponent of 0 would mean zero, and not half of what 1 means.
  return span_scale(max(from_bits(load_bytes(scales.exponents) << 23), splat(0x1p-127F)) * splat(0.5F));
}

template <class Stored, int zero>
inline SpanScale scale_of(const OddScales<Stored, zero>& scales, std::size_t span) {
  const F32 nibble = to_float((load(scales.nibbles[span / 8]) >> static_cast<int>(span % 8 * 4)) & splat(15));
  return span_scale(load(scales.d) * fma(nibble, splat(2 * Stored::unit), splat(Stored::unit)));
}

/// A block with its codes and scales decoded, for many tokens to use.
template <int bits, std::size_t span_count, int zero_code>
struct UnpackedBlock {
  using Codes = PlainCodes<bits>;
  struct Scales : ScaleShape<zero_code, 1, span_count> {
    SpanScale span[span_count];
  };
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
concept Quantized = requires { typename Packed::Codes; };

template <class Packed>
concept HasCodebook = Quantized<Packed> && requires { Packed::entries; };

/// The codes of one block, a quad at a time.
template <class Packed>
class BlockCodes {
 public:
  DUNNOCK_FLATTENED void open(const Packed& packed, std::size_t block) {
    words_ = packed.codes[block];
    if constexpr (scaled) {
      DUNNOCK_UNROLLED (half, 2) {
        const I32 factor = factor_of(packed.scales, 2 * block + half);
        factors_[half] = (factor & splat(0xFFFF)) | (factor << 16);
      }
    }
  }

  DUNNOCK_FLATTENED I32 operator[](std::size_t quad) const {
    I32 bits = splat(0);
    DUNNOCK_UNROLLED (word, Codes::bits) {
      const QuadPart part = quad_part(Codes::bits, static_cast<int>(quad), static_cast<int>(word));
      if (part.mask != 0) bits = bits | ((load(words_[word]) >> part.shift) & splat(part.mask));
    }
    if constexpr (requires { Codes::table; }) {
      return look_up(Codes::table.entries, bits);
    } else if constexpr (scaled) {
      // Each result fits in its byte, so whatever is carried between bytes on the way cancels.
      constexpr auto zeros = static_cast<std::int32_t>(Packed::Scales::zero * 0x01010101U);
      constexpr auto lowering = static_cast<std::int32_t>(std::uint16_t(-Codes::stored_zero * 0x0101) * 0x00010001U);
      const I32& factor = factors_[quad / 4];
      return multiply_add_halves(bits, factor, multiply_add_halves(splat(lowering), factor, splat(zeros)));
    } else {
      return bits + splat(Codes::raise * 0x01010101);
    }
  }

 private:
  using Codes = typename Packed::Codes;
  static constexpr bool scaled = requires { Codes::stored_zero; };

  const Words* words_;
  I32 factors_[2];  ///< Of scaled codes, in both halves of each lane.
};

template <int bits, std::size_t spans, int zero>
class BlockCodes<UnpackedBlock<bits, spans, zero>> {
 public:
  DUNNOCK_FLATTENED void open(const UnpackedBlock<bits, spans, zero>& unpacked, std::size_t /*block*/) {
    quads_ = unpacked.quads;
  }
  DUNNOCK_FLATTENED I32 operator[](std::size_t quad) const { return quads_[quad]; }

 private:
  const I32* quads_;
};

template <HasCodebook Packed>
class BlockCodes<Packed> {
 public:
  DUNNOCK_FLATTENED void open(const Packed& packed, std::size_t block) {
    constexpr int high_bits = Packed::high_bits;
    constexpr auto last_index = static_cast<std::int32_t>(sizeof(Packed::Stored::codebook.entries) / 4 - 1);
    constexpr auto sign_bits = static_cast<std::int32_t>(quads_each == 1 ? 0x08080808U : 0x88888888U);
    const Words* fields = packed.words + Packed::fields(block);
    const std::size_t first_high = block * entries * high_bits;
    const I32 high = load(packed.words[first_high / 32]) >> static_cast<int>(first_high % 32);
    DUNNOCK_UNROLLED (entry, entries) {
      const int at = static_cast<int>(entry) * high_bits;
      I32& index = digits_[entry];
      index = (load(fields[entry / 4]) >> static_cast<int>(entry % 4 * 8)) & splat(255);
      if constexpr (high_bits > 0) index = index | (shift_left(high, 8 - at) & splat(last_index & ~255));
    }
    gather(Packed::Stored::codebook.entries, digits_);
    DUNNOCK_UNROLLED (entry, entries) {
      const int at = static_cast<int>(entry) * high_bits;
      const int quad = static_cast<int>(entry * quads_each);
      const I32 signs = Packed::has_signs ? shift_left(load(fields[Packed::block_words - 1]), quad / 2 - quad % 2 * 4)
                                          : (high << (32 - at - high_bits)) >> 31;
      digits_[entry] = digits_[entry] | (signs & splat(sign_bits));
    }
  }

  DUNNOCK_FLATTENED I32 operator[](std::size_t quad) const {
    const I32& digits = digits_[quad / quads_each];
    return look_up(Packed::Codes::table.entries,
                   quads_each == 1 ? digits : (digits >> static_cast<int>(quad % 2 * 4)) & splat(0x0F0F0F0F));
  }

 private:
  static constexpr std::size_t entries = Packed::entries;
  static constexpr std::size_t quads_each = block_quads / entries;

  static I32 shift_left(const I32& value, int bits) { return bits >= 0 ? value << bits : value >> -bits; }

  I32 digits_[entries];  ///< With their signs.
};

/// Where the sum of a span's products starts. See `InputBlock`.
template <class Scales>
inline I32 start_of(const InputBlock& x, std::size_t span) {
  static_assert(Scales::zero == 0 || Scales::spans == (Scales::zero == 32 || Scales::zero == 64 ? 2 : 1));
  if constexpr (Scales::zero == 64) {
    return bits_of(fma(from_bits(splat(x.starts[start_index(32, span)])), splat(2.0F), splat(-simd::rounding_shift)));
  } else {
    return splat(x.starts[start_index(Scales::zero, span)]);
  }
}

/// The sum of the first 16 activation codes.
inline F32 first_half_sum(const InputBlock& x) {
  return fma(from_bits(splat(x.starts[start_index(32, 0)])), splat(-1.0F / 32), splat(simd::rounding_shift / 32));
}

template <Quantized Packed, std::size_t groups, std::size_t tokens>
DUNNOCK_FLATTENED void accumulate(const Packed* packed, std::size_t spacing, std::size_t step, const InputBlock* input,
                                  std::size_t stride, F32 (&sums)[groups][tokens]) {
  using Scales = typename Packed::Scales;
  // Halves with a minimum differ in nothing else, so their products are summed together.
  constexpr bool two_minimums = Scales::zero == 0 && Scales::spans == 2;
  constexpr std::size_t spans = two_minimums ? 1 : Scales::spans;
  constexpr std::size_t quads = block_quads / spans;
  const Packed* first = packed + step / Scales::blocks;
  const std::size_t block = step % Scales::blocks;
  BlockCodes<Packed> blocks[groups];
  DUNNOCK_UNROLLED (group, groups) blocks[group].open(first[group * spacing], block);
  const auto codes = [&](std::size_t group, std::size_t quad) { return blocks[group][quad]; };
  DUNNOCK_UNROLLED (span, spans) {
    I32 products[groups][tokens];
    const auto start = [&](const InputBlock& x) { return start_of<Scales>(x, span); };
    dot<Packed::Codes::value_bits, quads>(codes, span * quads, start, input + step, stride, products);
    DUNNOCK_UNROLLED (group, groups) {
      const Scales& scales = first[group * spacing].scales;
      const SpanScale& weights = scale_of(scales, two_minimums ? 2 * block + 1 : block * spans + span);
      const F32 first_extra = two_minimums ? scale_of(scales, 2 * block).minimum - weights.minimum : splat(0.0F);
      DUNNOCK_UNROLLED (token, tokens) {
        const InputBlock& x = input[token * stride + step];
        F32 term = fma(from_bits(products[group][token]), weights.scale, weights.offset);
        if constexpr (Scales::zero == 0) term = fma(weights.minimum, splat(x.sum), term);
        if constexpr (two_minimums) term = fma(first_extra, first_half_sum(x), term);
        sums[group][token] = fma(term, splat(x.scale), sums[group][token]);
      }
    }
  }
}

template <Quantized Packed, class Unpacked>
inline void unpack(const Packed* group, std::size_t step, Unpacked& unpacked) {
  constexpr std::size_t spans = Packed::Scales::spans;
  const Packed& packed = group[step / Packed::Scales::blocks];
  const std::size_t block = step % Packed::Scales::blocks;
  BlockCodes<Packed> codes;
  codes.open(packed, block);
  DUNNOCK_UNROLLED (quad, block_quads) unpacked.quads[quad] = codes[quad];
  DUNNOCK_UNROLLED (span, spans) unpacked.scales.span[span] = scale_of(packed.scales, block * spans + span);
}

}  // namespace dunnock::cpu::inline DUNNOCK_SET
