// Pages are laid out as packed 16-bit matrices, so scores and weighted values are both ordinary products.

#include "backends/cpu/kernels/accumulate.h"
#include "backends/cpu/kernels/segments.h"

namespace dunnock::cpu::inline DUNNOCK_SET {
namespace {

using Scores = float[scores_stride];

// A key in fixed point is its codes times 2^(exponent - 29). Its five bits of exponent cover F16's whole range.
constexpr std::size_t exponent_bits = 5;
constexpr int exponent_bias = 29;
using KeyCodes = PackedColumn<std::int16_t>;

/// Channel i goes to `keys[i * lanes]`. All must be within F16's range.
inline void write_fixed_point(const float* key, std::size_t width, Half* keys) {
  F32 largest = splat(0x1p-15F);
  each_vector(width, [&](std::size_t i, std::size_t n) { largest = max(largest, abs(load(key + i, n))); });
  const int exponent = (__builtin_bit_cast(std::int32_t, max(largest)) >> 23) - (127 - 15);
  const F32 factor = from_bits(splat(127 + exponent_bias - exponent) << 23);
  const F32 limit = splat(32766.0F);  // So that either neighbour fits too.
  const F32 shift = splat(simd::rounding_shift);
  each_vector(width, [&](std::size_t i, std::size_t n) {
    const F32 exact = max(min(load(key + i, n) * factor, limit), splat(0.0F) - limit);
    std::int32_t codes[lanes];
    store(codes, bits_of(exact + shift) - bits_of(shift));
    const unsigned rounded_up = bits_of(exact < to_float(load(codes)));
    for (std::size_t bit = 0; i == 0 && bit < exponent_bits; ++bit) {
      if (((codes[bit] ^ exponent >> bit) & 1) != 0) codes[bit] += (rounded_up >> bit & 1) != 0 ? -1 : 1;
    }
    DUNNOCK_UNROLLED (lane, lanes) keys[(i + lane) * lanes].bits = static_cast<std::uint16_t>(codes[lane]);
  });
}

/// What the codes of 16 positions are multiplied by.
DUNNOCK_INLINE F32 steps_of(const KeyCodes* codes) {
  I32 exponents = splat(127 - exponent_bias);
  DUNNOCK_UNROLLED (bit, exponent_bits) {
    exponents = exponents + ((load(codes[bit].values) & splat(1)) << static_cast<int>(bit));
  }
  return from_bits(exponents << 23);
}

[[gnu::flatten]] bool write_kv(const float* key, const float* value, std::size_t width, std::size_t position,
                               KvFormat format, Half* page) {
  const std::size_t padded_width = parts_of(width, lanes) * lanes;
  Half* keys = page + position / lanes * lanes * padded_width + position % lanes;
  Half* values = page + page_tokens * padded_width + position * lanes;
  F32 zero_if_finite = splat(0.0F);
  each_vector(width, [&](std::size_t i, std::size_t n) {
    Half halves[lanes];
    store(halves, load(key + i, n));
    DUNNOCK_UNROLLED (lane, lanes) keys[(i + lane) * lanes] = halves[lane];
    store(values + i * page_tokens, load(value + i, n));
    zero_if_finite = fma(load(halves) + load(values + i * page_tokens), splat(0.0F), zero_if_finite);
  });
  if (sum(zero_if_finite) != 0) return false;
  if (format == KvFormat::fixed_point) write_fixed_point(key, width, keys);
  return true;
}

inline const PackedF16* keys_of(const Half* page) { return reinterpret_cast<const PackedF16*>(page); }

inline const PackedF16* values_of_page(const Half* page, std::size_t width) {
  return keys_of(page + page_tokens * width);
}

/// Adds `count` columns from each group to each row's sums, and fetches the same bytes from `upcoming`.
template <class Column, std::size_t groups, std::size_t rows>
inline void accumulate_columns(const Column* columns, std::size_t spacing, std::size_t count, const float* input,
                               std::size_t stride, F32 (&sums)[groups][rows], const PackedF16* upcoming) {
  std::size_t i = 0;
  for (; i + 2 <= count; i += 2) {
    DUNNOCK_UNROLLED (group, groups) __builtin_prefetch(upcoming + group * spacing + i, 0, 2);
    DUNNOCK_UNROLLED (j, 2) accumulate(columns + i, spacing, j, input + i, stride, sums);
  }
  if (i < count) accumulate(columns, spacing, i, input, stride, sums);
}

/// Positions past the span get scores too, from whatever the page holds. Nothing reads them.
template <class Column, std::size_t rows>
inline void score(const Segment& segment, const float* queries, Span span, Scores* scores) {
  constexpr std::size_t groups = float_tile.groups;
  constexpr std::size_t step = groups * lanes;
  static_assert(page_tokens % step == 0);
  const std::size_t width = segment.padded_width;
  for (std::size_t position = span.begin / step * step; position < span.end; position += step) {
    const Half* page = segment.pages[position / page_tokens];
    const std::size_t offset = position % page_tokens / lanes * width;
    F32 sums[groups][rows];
    clear(sums);
    const Column* keys = reinterpret_cast<const Column*>(page) + offset;
    accumulate_columns(keys, width, width, queries, width, sums, values_of_page(page, width) + offset);
    if constexpr (std::is_same_v<Column, KeyCodes>) {
      DUNNOCK_UNROLLED (group, groups) {
        const F32 steps = steps_of(keys + group * width);
        DUNNOCK_UNROLLED (row, rows) sums[group][row] = sums[group][row] * steps;
      }
    }
    store(scores[0] + position, lanes, scores_stride, sums);
  }
}

/// Turns a row's scores over `span` into weights, which are zero outside `visible`.
[[gnu::flatten, gnu::noinline]] Softmax softmax_weights(float* scores, Span span, Span visible) {
  const std::size_t first = span.begin / lanes * lanes;
  const std::size_t end = parts_of(span.end, lanes) * lanes;
  if (visible.begin == visible.end) return {-infinity, 0};
  const float peak = hide_and_find_peak(scores, {first, end}, visible);
  F32 total = splat(0.0F);
  for (std::size_t position = first; position < end; position += lanes) {
    const F32 weights = exp(load(scores + position) - splat(peak));
    store(scores + position, weights);
    total = total + weights;
  }
  return {peak, sum(total)};
}

/// Sums the weighted values of `groups` vectors of columns, from `column` on.
template <std::size_t groups, std::size_t rows>
inline void mix(const Segment& segment, const Scores* weights, Span span, std::size_t column, float* parts) {
  const std::size_t width = segment.padded_width;
  F32 sums[groups][rows];
  clear(sums);
  for (std::size_t begin = span.begin; begin < span.end;) {
    const std::size_t page = begin / page_tokens;
    const std::size_t end = smaller(span.end, (page + 1) * page_tokens);
    const std::size_t offset = column / lanes * page_tokens + begin % page_tokens;
    const PackedF16* values = values_of_page(segment.pages[page], width) + offset;
    const Half* upcoming = segment.next_pages[page];
    accumulate_columns(values, page_tokens, end - begin, weights[0] + begin, scores_stride, sums,
                       upcoming != nullptr ? keys_of(upcoming) + offset : values);
    begin = end;
  }
  store(parts + column, lanes, width + softmax_floats, sums);
}

template <std::size_t rows>
[[gnu::flatten, gnu::noinline]] void attend_tile(const Segment& segment, std::size_t first_row) {
  const std::size_t width = segment.padded_width;
  const Span* visible = segment.visible + first_row;
  const Span span = within(segment, {visible[0].begin, visible[rows - 1].end});
  float* parts = segment.parts + first_row * (width + softmax_floats);
  alignas(64) Scores scores[rows];
  const float* queries = segment.queries + first_row * width;
  if (span.begin < span.end && segment.format == KvFormat::f16) {
    score<PackedF16, rows>(segment, queries, span, scores);
  } else if (span.begin < span.end) {
    score<KeyCodes, rows>(segment, queries, span, scores);
  }
  for (std::size_t row = 0; row < rows; ++row) {
    const Softmax softmax = softmax_weights(scores[row], span, within(segment, visible[row]));
    std::memcpy(parts + row * (width + softmax_floats) + width, &softmax, sizeof softmax);
  }
  std::size_t column = 0;
  if constexpr (constexpr std::size_t step = float_tile.groups * lanes; step > lanes) {
    for (; column + step <= width; column += step) mix<float_tile.groups, rows>(segment, scores, span, column, parts);
  }
  for (; column < width; column += lanes) mix<1, rows>(segment, scores, span, column, parts);
}

void attend(const Segment& segment) {
  each_tile<float_tile.tokens>(segment, [&](auto rows, std::size_t first) { attend_tile<rows>(segment, first); });
}

inline Softmax softmax_at(const float* stored) {
  Softmax softmax;
  std::memcpy(&softmax, stored, sizeof softmax);
  return softmax;
}

[[gnu::flatten]] void merge(float* sums, const float* parts, std::size_t rows, std::size_t width) {
  const std::size_t stride = width + softmax_floats;
  for (std::size_t row = 0; row < rows; ++row, sums += stride, parts += stride) {
    const Softmax earlier = softmax_at(sums + width);
    const Softmax later = softmax_at(parts + width);
    if (later.total == 0) continue;
    if (earlier.total == 0) {
      std::memcpy(sums, parts, stride * sizeof(float));
      continue;
    }
    const float largest = earlier.largest > later.largest ? earlier.largest : later.largest;
    const F32 earlier_factor = exp(splat(earlier.largest - largest));
    const F32 later_factor = exp(splat(later.largest - largest));
    // The vector after the values holds the total, which is rescaled just as they are.
    for (std::size_t i = 0; i < stride; i += lanes) {
      store(sums + i, fma(load(parts + i), later_factor, load(sums + i) * earlier_factor));
    }
    sums[width] = largest;
  }
}

[[gnu::flatten]] void finish(const float* sums, std::size_t padded_width, std::size_t width, float* output) {
  const F32 factor = splat(1 / softmax_at(sums + padded_width).total);
  each_vector(width, [&](std::size_t i, std::size_t n) { store(output + i, load(sums + i) * factor, n); });
}

}  // namespace
}  // namespace dunnock::cpu::inline DUNNOCK_SET

template <>
const dunnock::cpu::AttentionKernels& dunnock::base::kernels_of<dunnock::cpu::AttentionKernels, dunnock::simd::isa>() {
  static constexpr cpu::AttentionKernels table = {cpu::write_kv, cpu::attend, cpu::merge, cpu::finish};
  return table;
}
