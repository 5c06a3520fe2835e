// Attention over keys and values of 8 bits. byte_pages.h has the format.

#include "backends/cpu/byte_pages.h"
#include "backends/cpu/kernels/accumulate.h"
#include "backends/cpu/kernels/segments.h"

namespace dunnock::cpu::inline DUNNOCK_SET {
namespace {

constexpr std::size_t page_vectors = page_tokens / lanes;
constexpr std::size_t tile_width = integer_tile.groups;
static_assert(page_vectors == 4 && block_columns % (tile_width * lanes) == 0);

// The bounds on 16 products, with room for what rounding adds. For a key and a query they follow from their lengths,
// each at most 181. For values they follow from the sum of the weights, at most 258.
constexpr float longest_codes = 178.9F;
constexpr float heaviest_weights = 249.9F;

inline I32 rounded(const F32& x, const F32& factor) {
  const F32 shift = splat(simd::rounding_shift);
  return bits_of(fma(x, factor, shift)) - bits_of(shift);
}

struct Hadamard {
  float rows[lanes][lanes];
};

constexpr Hadamard hadamard = [] {
  Hadamard matrix = {};
  for (unsigned row = 0; row < lanes; ++row) {
    for (unsigned column = 0; column < lanes; ++column)
      matrix.rows[row][column] = __builtin_parity(row & column) != 0 ? -1 : 1;
  }
  return matrix;
}();

/// In stretches of the largest power of two that divides the width.
[[gnu::flatten, gnu::noinline]] void rotate(float* x, std::size_t width) {
  const std::size_t stretch = width & (0 - width);
  const F32 factor = splat(1 / __builtin_sqrtf(static_cast<float>(stretch)));
  for (std::size_t i = 0; i < width; i += lanes) {
    F32 sums[2] = {splat(0.0F), splat(0.0F)};
    DUNNOCK_UNROLLED (row, lanes) sums[row % 2] = fma(load(hadamard.rows[row]), splat(x[i + row]), sums[row % 2]);
    store(x + i, (sums[0] + sums[1]) * factor);
  }
  for (std::size_t apart = lanes; apart < stretch; apart *= 2) {
    for (std::size_t i = 0; i < width; i += lanes) {
      if ((i & apart) != 0) continue;
      const F32 first = load(x + i);
      const F32 second = load(x + i + apart);
      store(x + i, first + second);
      store(x + i + apart, first - second);
    }
  }
}

inline F32 zero_if_finite(const float* x, std::size_t width, float factor) {
  F32 zero = splat(0.0F);
  for (std::size_t i = 0; i < width; i += lanes) zero = fma(load(x + i) * splat(factor), splat(0.0F), zero);
  return zero;
}

/// The step that keeps all codes within a byte and, with `pairs`, the sum of each pair too.
inline float byte_step(const float* x, std::size_t width, bool pairs) {
  F32 largest = splat(1e-15F);
  for (std::size_t i = 0; i < width; i += lanes) {
    largest = max(largest, abs(load(x + i)));
    if (pairs) largest = max(largest, abs(load(x + i) + swap_pairs(load(x + i))));
  }
  return max(largest) * (1.0F / 127);
}

/// The step for a key or a query, which also bounds the length of each 16 codes that `add_bounded` sums together.
inline float short_step(const float* x, std::size_t width, bool pairs) {
  const float step = byte_step(x, width, pairs);
  const F32 inverse = splat(1 / step);
  float longest = longest_codes * longest_codes;
  for (std::size_t i = 0; i < width; i += block_columns) {
    const F32 first = load(x + i) * inverse;
    const F32 second = load(x + i + lanes) * inverse;
    const F32 squares = fma(first, first, second * second);
    for (const std::uint16_t half : {0x3333, 0xCCCC}) {
      const float square = sum(select(simd::to_mask(half), squares, splat(0.0F)));
      longest = square > longest ? square : longest;
    }
  }
  return step * __builtin_sqrtf(longest) * (1 / longest_codes);
}

[[gnu::flatten]] bool write_kv(float* key, float* value, std::size_t width, std::size_t position, Half* start) {
  constexpr float overflows_past_f16 = 0x1p112F;
  if (sum(zero_if_finite(key, width, overflows_past_f16) + zero_if_finite(value, width, overflows_past_f16)) != 0)
    return false;
  rotate(key, width);
  rotate(value, width);
  const BytePage page(start, width);
  const float key_step = page.key_scales()[position] = short_step(key, width, false);
  const float value_step = page.value_scales()[position] = byte_step(value, width, false);
  for (std::size_t i = 0; i < width; i += lanes) {
    std::int8_t codes[lanes];
    store(codes, rounded(load(key + i), splat(1 / key_step)));
    DUNNOCK_UNROLLED (lane, lanes) page.key(position, i)[lane / 4 * 64 + lane % 4] = codes[lane] + BytePage::key_zero;
    store(codes, rounded(load(value + i), splat(1 / value_step)));
    DUNNOCK_UNROLLED (lane, lanes) page.value(position, i)[4 * lane] = static_cast<std::uint8_t>(codes[lane]);
  }
  return true;
}

inline I32 word_at(const void* words, std::size_t index) {
  std::int32_t word = 0;
  std::memcpy(&word, static_cast<const std::byte*>(words) + sizeof word * index, sizeof word);
  return splat(word);
}

// A rounded query has its codes, four in a word. Then come its step, and for each block the start of a bounded sum,
// which takes the keys' zero out again.
constexpr std::size_t step_word(std::size_t width) { return width / 4; }
constexpr std::size_t start_word(std::size_t width, std::size_t block) { return step_word(width) + 1 + block; }

[[gnu::flatten]] void round_query(float* query, std::size_t width) {
  rotate(query, width);
  const float step = short_step(query, width, true);
  const float poison = sum(zero_if_finite(query, width, 1));  // Codes cannot hold a NaN, and it must not vanish.
  auto* codes = reinterpret_cast<std::int8_t*>(query);
  for (std::size_t i = 0; i < width; i += lanes) store(codes + i, rounded(load(query + i), splat(1 / step)));
  query[step_word(width)] = step + poison;
  for (std::size_t block = 0; block < width / block_columns; ++block) {
    std::int8_t negated[block_columns];
    for (std::size_t i = 0; i < block_columns; ++i)
      negated[i] = static_cast<std::int8_t>(-codes[block * block_columns + i]);
    constexpr auto zeros = static_cast<std::int32_t>(BytePage::key_zero * 0x01010101U);
    I32 start = splat(0);
    DUNNOCK_UNROLLED (quad, block_quads) start = add_bounded(start, splat(zeros), word_at(negated, quad));
    std::int32_t words[lanes];
    store(words, start);
    std::memcpy(query + start_word(width, block), words, sizeof(float));
  }
}

/// Adds one block of each group's codes, times each row's, to `totals`. `of_row(row, quad)` gives a row's codes, and
/// the cache line that lies `ahead` bytes past each of the groups' is fetched.
template <bool of_keys, std::size_t rows, class Start, class OfRow>
DUNNOCK_FLATTENED void add_block(const std::uint8_t* codes, std::size_t spacing, std::ptrdiff_t ahead,
                                 const Start& start, const OfRow& of_row, I32 (&totals)[tile_width][rows]) {
  I32 sums[tile_width][rows];
  DUNNOCK_UNROLLED (quad, block_quads) {
    I32 stored[tile_width];
    DUNNOCK_UNROLLED (group, tile_width) {
      const std::uint8_t* line = codes + group * spacing + quad * sizeof(Words);
      stored[group] = load(reinterpret_cast<const std::int32_t*>(line));
      if (ahead != 0) __builtin_prefetch(line + ahead, 0, 2);
    }
    DUNNOCK_UNROLLED (row, rows) {
      const I32 own = of_row(row, quad);
      DUNNOCK_UNROLLED (group, tile_width) {
        I32& sum = sums[group][row];
        if (quad == 0) sum = start(row);
        sum = of_keys ? add_bounded(sum, stored[group], own) : add_bounded(sum, own, stored[group]);
        pin(sum);  // Or the compiler does all the multiplications first, and spills them.
      }
    }
  }
  DUNNOCK_UNROLLED (group, tile_width) {
    DUNNOCK_UNROLLED (row, rows) totals[group][row] = totals[group][row] + close_bounded(sums[group][row]);
  }
}

template <std::size_t rows>
inline void clear(I32 (&totals)[tile_width][rows]) {
  DUNNOCK_UNROLLED (group, tile_width) {
    DUNNOCK_UNROLLED (row, rows) totals[group][row] = splat(0);
  }
}

inline std::ptrdiff_t distance(const void* from, const void* to) {
  return static_cast<std::ptrdiff_t>(reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from));
}

/// Scores a whole page. They still lack the query's step. With `fetches`, the page's values are fetched meanwhile.
template <std::size_t rows, bool fetches>
[[gnu::flatten, gnu::noinline]] void score(const Half* start, std::size_t width, const float* queries, float* scores) {
  const BytePage page(start, width);
  const std::ptrdiff_t ahead = fetches ? distance(page.key(0, 0), page.value(0, 0)) : 0;
  if (fetches && ahead == 0) __builtin_unreachable();
  for (std::size_t position = 0; position < page_tokens; position += tile_width * lanes) {
    I32 totals[tile_width][rows];
    clear(totals);
    for (std::size_t block = 0; block < width / block_columns; ++block) {
      add_block<true>(
          page.key(position, block * block_columns), lanes * width, ahead,
          [&](std::size_t row) { return word_at(queries + row * width, start_word(width, block)); },
          [&](std::size_t row, std::size_t quad) { return word_at(queries + row * width + block * block_quads, quad); },
          totals);
    }
    DUNNOCK_UNROLLED (group, tile_width) {
      const F32 steps = load(page.key_scales() + position + group * lanes);
      DUNNOCK_UNROLLED (row, rows)
        store(scores + row * scores_stride + position + group * lanes, to_float(totals[group][row]) * steps);
    }
  }
}

/// One row's weights for the values of a page: each position's share of the attention, times its value's step.
struct Weights {
  Words codes;  ///< Unsigned, in the values' order.
  float step;
};

/// 2^x for x from -64 to 0, within 0.2% of the value. The weights are about to be rounded to 8 bits.
inline F32 rough_exp2(const F32& x) {
  const F32 shifted = x + splat(simd::rounding_shift);
  const F32 r = x - (shifted - splat(simd::rounding_shift));
  const F32 series = fma(r, fma(r, splat(0.238429F), splat(0.703448F)), splat(1.000443F));
  return from_bits(bits_of(series) + (bits_of(shifted) << 23));
}

/// Replaces a page's scores with their weights, and adds their shares to `total`.
template <bool all_visible>
inline void weigh(float* scores, const float* value_steps, Span visible, const F32& peak, const F32& factor,
                  F32& total) {
  DUNNOCK_UNROLLED (vector, page_vectors) {
    F32 share = rough_exp2(max((load(scores + vector * lanes) - peak) * factor, splat(-48.0F)));
    F32 weight = share * load(value_steps + vector * lanes);
    if constexpr (!all_visible) {
      share = only_visible(share, vector * lanes, visible, 0);
      weight = only_visible(weight, vector * lanes, visible, 0);
    }
    total = total + share;
    store(scores + vector * lanes, weight);
  }
}

/// The largest sum of 16 weights that meet in one half of a bounded sum.
inline float heaviest_half(const float* weights) {
  float heaviest = 1e-35F;
  DUNNOCK_UNROLLED (half, 2) {
    const F32 pairs = load(weights + 2 * half * lanes) + load(weights + (2 * half + 1) * lanes);
    const float larger = max_of_half_sums(pairs);
    heaviest = larger > heaviest ? larger : heaviest;
  }
  return heaviest;
}

inline void round_weights(const float* weights, Weights& result) {
  const F32 factor = splat(1 / result.step);
  // Each code stands in the low byte of its sum with the shift, whose own bits are taken out beforehand.
  const F32 shift = splat(simd::rounding_shift);
  I32 codes = splat(0) - bits_of(shift) - (bits_of(shift) << 8);
  DUNNOCK_UNROLLED (vector, page_vectors)
    codes = codes + (bits_of(fma(load(weights + vector * lanes), factor, shift)) << static_cast<int>(8 * vector));
  store(result.codes, codes);
}

/// Turns a row's scores into its weights for each of `pages`, which are zero outside `visible`.
[[gnu::flatten, gnu::noinline]] Softmax softmax_weights(const Segment& segment, float* scores, float query_step,
                                                        Span pages, Span visible, Weights* weights) {
  for (std::size_t page = pages.begin; page < pages.end; ++page) weights[page].step = 0;
  if (visible.begin == visible.end) return {-infinity, 0};
  const Span own = {visible.begin / page_tokens, parts_of(visible.end, page_tokens)};
  const float peak = hide_and_find_peak(scores, {own.begin * page_tokens, own.end * page_tokens}, visible);
  const F32 factor = splat(query_step * 0x1.715476p0F);
  F32 total = splat(0.0F);
  for (std::size_t page = own.begin; page < own.end; ++page) {
    const std::size_t first = page * page_tokens;
    const float* value_steps = BytePage(segment.pages[page], segment.padded_width).value_scales();
    if (visible.begin <= first && first + page_tokens <= visible.end) {
      weigh<true>(scores + first, value_steps, {}, splat(peak), factor, total);
    } else {
      const Span seen = {larger(visible.begin, first) - first, visible.end - first};
      weigh<false>(scores + first, value_steps, seen, splat(peak), factor, total);
    }
  }
  // Passes of their own, so that the long waits for each page's sums and its division overlap.
  for (std::size_t page = own.begin; page < own.end; ++page) {
    weights[page].step = heaviest_half(scores + page * page_tokens) * (1 / heaviest_weights);
  }
  for (std::size_t page = own.begin; page < own.end; ++page) round_weights(scores + page * page_tokens, weights[page]);
  const float largest = peak * query_step;
  return {largest, sum(total) + largest * 0};  // So that no NaN or infinity passes.
}

/// Adds a page's weighted values to each row's sums. With `fetches`, the keys of `upcoming` are fetched meanwhile.
template <std::size_t rows, bool fetches>
[[gnu::flatten, gnu::noinline]] void mix(const Half* start, const Half* upcoming, std::size_t width,
                                         const Weights* weights, float* parts) {
  const BytePage page(start, width);
  std::ptrdiff_t ahead = 0;
  if constexpr (fetches) {
    ahead = distance(page.value(0, 0), BytePage(upcoming, width).key(0, 0));
    if (ahead == 0) __builtin_unreachable();
    DUNNOCK_UNROLLED (line, BytePage::bytes(0) / 64) __builtin_prefetch(upcoming + line * 32, 0, 2);
  }
  for (std::size_t column = 0; column < width; column += tile_width * lanes) {
    I32 totals[tile_width][rows];
    clear(totals);
    DUNNOCK_UNROLLED (block, 2) {
      add_block<false>(
          page.value(block * block_quads, column), lanes * page_tokens, ahead,
          [](std::size_t /*row*/) { return splat(0); },
          [&](std::size_t row, std::size_t quad) {
            return splat(weights[row * segment_pages].codes[block * block_quads + quad]);
          },
          totals);
    }
    DUNNOCK_UNROLLED (row, rows) {
      DUNNOCK_UNROLLED (group, tile_width) {
        float* sums = parts + row * (width + softmax_floats) + column + group * lanes;
        store(sums, fma(to_float(totals[group][row]), splat(weights[row * segment_pages].step), load(sums)));
      }
    }
  }
}

template <std::size_t rows>
void attend_tile(const Segment& segment, std::size_t first_row) {
  const std::size_t width = segment.padded_width;
  const std::size_t stride = width + softmax_floats;
  const Span* visible = segment.visible + first_row;
  const Span span = within(segment, {visible[0].begin, visible[rows - 1].end});
  const Span pages = span.begin < span.end ? Span{span.begin / page_tokens, parts_of(span.end, page_tokens)} : Span{};
  const float* queries = segment.queries + first_row * width;
  float* parts = segment.parts + first_row * stride;
  const bool is_first = first_row == 0;  // The other tiles find the segment in the cache.
  alignas(64) float scores[rows][scores_stride];
  alignas(64) Weights weights[rows][segment_pages];
  for (std::size_t page = pages.begin; page < pages.end; ++page) {
    (is_first ? score<rows, true> : score<rows, false>)(segment.pages[page], width, queries,
                                                        scores[0] + page * page_tokens);
  }
  for (std::size_t row = 0; row < rows; ++row) {
    const Softmax softmax = softmax_weights(segment, scores[row], queries[row * width + step_word(width)], pages,
                                            within(segment, visible[row]), weights[row]);
    for (std::size_t i = 0; i < width; i += lanes) store(parts + row * stride + i, splat(0.0F));
    std::memcpy(parts + row * stride + width, &softmax, sizeof softmax);
  }
  for (std::size_t page = pages.begin; page < pages.end; ++page) {
    const Half* upcoming = is_first ? segment.next_pages[page] : nullptr;
    (upcoming != nullptr ? mix<rows, true> : mix<rows, false>)(segment.pages[page], upcoming, width, weights[0] + page,
                                                               parts);
  }
}

void attend(const Segment& segment) {
  each_tile<integer_tile.tokens>(segment, [&](auto rows, std::size_t first) { attend_tile<rows>(segment, first); });
}

}  // namespace
}  // namespace dunnock::cpu::inline DUNNOCK_SET

template <>
const dunnock::cpu::ByteAttentionKernels&
dunnock::base::kernels_of<dunnock::cpu::ByteAttentionKernels, dunnock::simd::isa>() {
  static constexpr cpu::ByteAttentionKernels table = {cpu::write_kv, cpu::round_query, cpu::attend, cpu::rotate};
  return table;
}
