#pragma once

// The integer products of AVX2, AVX-VNNI and AVX-512. dot_scalar.h says what these do. Include dot.h.

namespace dunnock::cpu::inline DUNNOCK_SET {

#if defined(DUNNOCK_SET_AVX512)

constexpr TileShape integer_tile = {2, 6};
constexpr TileShape float_tile = {4, 6};
constexpr TileShape stream_tile = {2, 8};

inline void pin(I32& value) { asm volatile("" : "+v"(value.all)); }

inline I32 look_up(const std::uint8_t (&table)[16], const I32& indices) {
  return {_mm512_shuffle_epi8(_mm512_broadcast_i32x4(simd::load_128(table)), indices.all)};
}

template <std::size_t count>
DUNNOCK_FLATTENED void gather(const std::uint32_t* table, I32 (&indices)[count]) {
  DUNNOCK_UNROLLED (i, count) indices[i] = {_mm512_i32gather_epi32(indices[i].all, table, 4)};
}

inline I32 multiply_add_halves(const I32& a, const I32& b, const I32& c) {
  return {_mm512_add_epi16(_mm512_mullo_epi16(a.all, b.all), c.all)};
}

inline I32 load_bytes(const std::uint8_t* bytes) { return {_mm512_cvtepu8_epi32(simd::load_128(bytes))}; }

inline I32 add_products(const I32& sum, const I32& codes, const I32& activations) {
  return {_mm512_dpbusd_epi32(sum.all, codes.all, activations.all)};
}

#else

constexpr TileShape integer_tile = {1, 4};
constexpr TileShape float_tile = {1, 6};
constexpr TileShape stream_tile = {1, 4};

inline void pin(I32& value) { asm volatile("" : "+x"(value.low), "+x"(value.high)); }

inline I32 look_up(const std::uint8_t (&table)[16], const I32& indices) {
  const __m256i entries = _mm256_broadcastsi128_si256(simd::load_128(table));
  return {_mm256_shuffle_epi8(entries, indices.low), _mm256_shuffle_epi8(entries, indices.high)};
}

inline I32 multiply_add_halves(const I32& a, const I32& b, const I32& c) {
  return {_mm256_add_epi16(_mm256_mullo_epi16(a.low, b.low), c.low),
          _mm256_add_epi16(_mm256_mullo_epi16(a.high, b.high), c.high)};
}

inline I32 load_bytes(const std::uint8_t* bytes) {
  return {_mm256_cvtepu8_epi32(_mm_loadu_si64(bytes)), _mm256_cvtepu8_epi32(_mm_loadu_si64(bytes + 8))};
}

#endif

#if defined(DUNNOCK_SET_AVX2_VNNI)
inline I32 add_products(const I32& sum, const I32& codes, const I32& activations) {
  return {_mm256_dpbusd_avx_epi32(sum.low, codes.low, activations.low),
          _mm256_dpbusd_avx_epi32(sum.high, codes.high, activations.high)};
}

template <std::size_t count>
DUNNOCK_FLATTENED void gather(const std::uint32_t* table, I32 (&indices)[count]) {
  const auto* entries = reinterpret_cast<const int*>(table);
  DUNNOCK_UNROLLED (i, count) {
    indices[i] = {_mm256_i32gather_epi32(entries, indices[i].low, 4),
                  _mm256_i32gather_epi32(entries, indices[i].high, 4)};
  }
}
#endif

#if defined(DUNNOCK_SET_AVX2)
inline __m256i load_eight(const std::uint32_t* table, const std::int32_t* indices) {
  const auto one = [&](int lane) { return _mm256_set1_epi32(static_cast<int>(table[indices[lane]])); };
  const auto two = [&](int lane) { return _mm256_blend_epi32(one(lane), one(lane + 1), 0b10101010); };
  const auto four = [&](int lane) { return _mm256_blend_epi32(two(lane), two(lane + 2), 0b11001100); };
  return _mm256_blend_epi32(four(0), four(4), 0b11110000);
}

/// Plain loads beat the gather instruction of these processors, if all indices are stored before the first is read.
template <std::size_t count>
DUNNOCK_FLATTENED void gather(const std::uint32_t* table, I32 (&indices)[count]) {
  alignas(32) std::int32_t stored[count][lanes];
  DUNNOCK_UNROLLED (i, count) store(stored[i], indices[i]);
  asm volatile("" : "+m"(stored));  // Or the compiler takes each lane from its register.
  DUNNOCK_UNROLLED (i, count) indices[i] = {load_eight(table, stored[i]), load_eight(table, stored[i] + 8)};
}
#endif

#if defined(DUNNOCK_SET_AVX2)
inline I32 add_bounded(const I32& sum, const I32& a, const I32& b) {
  return {_mm256_add_epi16(sum.low, _mm256_maddubs_epi16(a.low, b.low)),
          _mm256_add_epi16(sum.high, _mm256_maddubs_epi16(a.high, b.high))};
}

inline I32 close_bounded(const I32& sum) {
  return {_mm256_madd_epi16(sum.low, _mm256_set1_epi16(1)), _mm256_madd_epi16(sum.high, _mm256_set1_epi16(1))};
}
#else
inline I32 add_bounded(const I32& sum, const I32& a, const I32& b) { return add_products(sum, a, b); }
inline I32 close_bounded(const I32& sum) { return sum; }
#endif

/// One quad of activations in every lane.
inline I32 spread(const InputBlock& block, std::size_t quad) {
  std::int32_t four = 0;
  std::memcpy(&four, block.codes + 4 * quad, 4);
  return splat(four);
}

template <int bits, std::size_t quads, std::size_t groups, std::size_t tokens, class Codes, class Start>
DUNNOCK_FLATTENED void dot(const Codes& codes, std::size_t first, const Start& start, const InputBlock* input,
                           std::size_t stride, I32 (&sums)[groups][tokens]) {
  const auto start_of = [&](std::size_t token) { return start(input[token * stride]); };
#if defined(DUNNOCK_SET_AVX2)
  // Each quad adds a pair of products, at most 128 times the largest code, to each 16-bit half of a lane. Narrow codes
  // can so wait until the end to be widened, which saves nearly half of the multiplications.
  constexpr bool narrow = quads * 128 * ((1U << bits) - 1) <= INT16_MAX;
  if constexpr (bits == 6 && !narrow) {
    I32 rest[groups][tokens];
    dot<bits, quads / 2>(codes, first, start, input, stride, sums);
    dot<bits, quads / 2>(
        codes, first + quads / 2, [](const InputBlock& /*x*/) { return splat(0); }, input, stride, rest);
    DUNNOCK_UNROLLED (group, groups) {
      DUNNOCK_UNROLLED (token, tokens) sums[group][token] = sums[group][token] + rest[group][token];
    }
    return;
  }
  DUNNOCK_UNROLLED (group, groups) {
    DUNNOCK_UNROLLED (i, quads) {
      const I32 quad = codes(group, first + i);
      DUNNOCK_UNROLLED (token, tokens) {
        const I32 activations = spread(input[token * stride], first + i);
        const I32 pairs = {_mm256_maddubs_epi16(quad.low, activations.low),
                           _mm256_maddubs_epi16(quad.high, activations.high)};
        I32& sum = sums[group][token];
        if (i == 0) {
          sum = narrow ? pairs : close_bounded(pairs);
        } else if constexpr (narrow) {
          sum = {_mm256_add_epi16(sum.low, pairs.low), _mm256_add_epi16(sum.high, pairs.high)};
        } else {
          sum = sum + close_bounded(pairs);
        }
        pin(sum);  // Or the compiler does all the multiplications first, and spills them.
      }
    }
  }
  DUNNOCK_UNROLLED (group, groups) {
    DUNNOCK_UNROLLED (token, tokens)
      sums[group][token] = (narrow ? close_bounded(sums[group][token]) : sums[group][token]) + start_of(token);
  }
#else
  DUNNOCK_UNROLLED (token, tokens) {
    DUNNOCK_UNROLLED (group, groups) sums[group][token] = start_of(token);
  }
  DUNNOCK_UNROLLED (i, quads) {
    I32 quad[groups];
    DUNNOCK_UNROLLED (group, groups) quad[group] = codes(group, first + i);
    DUNNOCK_UNROLLED (token, tokens) {
      DUNNOCK_UNROLLED (group, groups) {
        sums[group][token] = add_products(sums[group][token], quad[group], spread(input[token * stride], first + i));
        pin(sums[group][token]);  // Or the compiler finishes one sum after the other, and spills the weights.
      }
    }
  }
#endif
}

}  // namespace dunnock::cpu::inline DUNNOCK_SET
