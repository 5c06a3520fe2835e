// Matrix products: the order in which groups, columns and tokens are visited, which changes speed and never results.

#include "backends/cpu/kernels/accumulate.h"

namespace dunnock::cpu::inline DUNNOCK_SET {
namespace {

template <class Packed>
struct Plan {
  using Input = float;
  using Unpacked = PackedF32;
  static constexpr std::size_t step_columns = 1;
  static constexpr TileShape tile = float_tile;
  static constexpr std::size_t burst = 8;  ///< Steps along one stream before the next has its turn.
  /// Steps of each of a tile's groups that are unpacked at once, into the cache.
  static constexpr std::size_t slab = tile.groups > 2 ? 96 : 192;
  static constexpr std::size_t slab_groups = tile.groups;
};

template <Quantized Packed>
struct Plan<Packed> {
  using Input = InputBlock;
  using Unpacked = UnpackedBlock<larger(Packed::Codes::value_bits, 5), Packed::Scales::spans, Packed::Scales::zero>;
  static constexpr std::size_t step_columns = block_columns;
  static constexpr TileShape tile = integer_tile;
  static constexpr std::size_t burst = 1;
  // Plain AVX2 multiplies slowly enough for a slab to stream from the second cache. There, it pays more to use each
  // tile of activations for several groups while it is in the first.
  static constexpr bool large_slab = simd::isa == base::Isa::avx2;
  static constexpr std::size_t slab = !large_slab ? 18 : Packed::Scales::spans == 1 ? 32 : 24;
  static constexpr std::size_t slab_groups = large_slab ? tile_groups : tile.groups;
  static_assert(!large_slab || tile.groups == 1);
};

// Up to this many tiles, reading memory evenly counts for more than unpacking each weight only once.
constexpr std::size_t streamed_tiles = stream_tile.tokens > 4 ? 2 : 3;
constexpr std::size_t cache_line = 64;

static_assert(integer_tile.tokens <= spare_tokens && float_tile.tokens <= spare_tokens &&
              stream_tile.tokens <= spare_tokens);
static_assert(tile_tokens % integer_tile.tokens == 0 && tile_tokens % float_tile.tokens == 0);
static_assert(tile_groups % integer_tile.groups == 0 && tile_groups % float_tile.groups == 0);

template <class Packed>
const Packed* group_of(const Product& product, std::size_t group) {
  return reinterpret_cast<const Packed*>(product.weights) + group * (product.columns / Packed::columns);
}

/// Asks for a burst's worth of a stream, `look_ahead` bytes past `step`.
template <class Packed>
inline void fetch_ahead(const Packed* group, std::size_t step, std::size_t look_ahead) {
  using P = Plan<Packed>;
  constexpr std::size_t step_bytes = sizeof(Packed) * P::step_columns / Packed::columns;
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(group) + step * step_bytes + look_ahead;
  DUNNOCK_UNROLLED (line, parts_of(P::burst * step_bytes, cache_line)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end of the weights.
    __builtin_prefetch(reinterpret_cast<const void*>(address + line * cache_line));
  }
}

template <class Packed, std::size_t groups, std::size_t tokens>
inline void accumulate_burst(const Packed* packed, std::size_t spacing, Span steps,
                             const typename Plan<Packed>::Input* input, std::size_t stride,
                             F32 (&totals)[groups][tokens]) {
  constexpr std::size_t burst = Plan<Packed>::burst;
  if constexpr (burst == 1) {
    accumulate(packed, spacing, steps.begin, input, stride, totals);
  } else {
    F32 sums[groups][tokens];
    copy(totals, sums);
    if (steps.begin + burst <= steps.end) {
      DUNNOCK_UNROLLED (i, burst) accumulate(packed + steps.begin, spacing, i, input + steps.begin, stride, sums);
    } else {
      for (std::size_t step = steps.begin; step < steps.end; ++step)
        accumulate(packed, spacing, step, input, stride, sums);
    }
    copy(sums, totals);
  }
}

/// For few tokens, where the time goes into reading weights: each is read once, and decoded in registers.
///
/// To read along several streams, the groups are cut into one part for each group of a tile, and each part into runs.
/// Where the parts cannot be equal they overlap, and a group is done twice.
template <class Packed, std::size_t tokens>
[[gnu::flatten, gnu::noinline]] void multiply_streaming(const Product& product, std::size_t tiles) {
  using P = Plan<Packed>;
  constexpr std::size_t groups = stream_tile.groups;
  constexpr std::size_t runs = tokens <= 2 ? 4 : 4 / groups;
  static_assert(groups <= 2);
  const std::size_t steps = product.columns / P::step_columns;
  const std::size_t stride = product.input_stride;
  const auto* input = static_cast<const typename P::Input*>(product.input);
  const std::size_t part = parts_of(product.groups, groups);
  const std::size_t apart = product.groups - part;
  const std::size_t run_groups = parts_of(part, smaller(runs, product.streaming.runs));
  const std::size_t look_ahead = product.streaming.look_ahead;
  const std::size_t group_size = product.columns / Packed::columns;
  for (std::size_t first = 0; first < run_groups; ++first) {
    const std::size_t live = parts_of(part - first, run_groups);
    const Packed* first_group = group_of<Packed>(product, first);
    F32 totals[streamed_tiles][runs][groups][tokens];
    for (std::size_t tile = 0; tile < tiles; ++tile) {
      DUNNOCK_UNROLLED (run, runs) clear(totals[tile][run]);
    }
    for (std::size_t begin = 0; begin < steps; begin += P::burst) {
      for (std::size_t run = 0; run < live; ++run) {
        const Packed* packed = first_group + run * run_groups * group_size;
        DUNNOCK_UNROLLED (group, groups) fetch_ahead(packed + group * apart * group_size, begin, look_ahead);
        for (std::size_t tile = 0; tile < tiles; ++tile) {
          asm volatile("" : "+r"(packed));  // Or the compiler decodes before this loop, and spills it all.
          accumulate_burst(packed, apart * group_size, {begin, steps}, input + tile * tokens * stride, stride,
                           totals[tile][run]);
        }
      }
    }
    for (std::size_t tile = 0; tile < tiles; ++tile) {
      for (std::size_t run = 0; run < live; ++run) {
        store(product.output + tile * tokens * product.output_stride + (first + run * run_groups) * lanes,
              apart * lanes, product.output_stride, totals[tile][run]);
      }
    }
  }
}

/// The stored weights of the next slab, to fetch a little at a time while the processor is busy with this one.
struct Upcoming {
  const std::byte* first;
  std::size_t bytes;  ///< Of each group.
  std::size_t groups;
  std::size_t spacing;
};

/// Adds `count` steps of some groups to one tile of tokens' sums, which start at 0 unless it `resumes`.
template <std::size_t groups, class Unpacked, class Input>
DUNNOCK_FLATTENED void multiply_tile(const Unpacked* slab, std::size_t count, bool resumes, const Input* input,
                                     std::size_t stride, float* output, std::size_t output_stride) {
  using P = Plan<Unpacked>;
  F32 sums[groups][P::tile.tokens];
  DUNNOCK_UNROLLED (group, groups) {
    DUNNOCK_UNROLLED (token, P::tile.tokens)
      sums[group][token] = resumes ? load(output + token * output_stride + group * lanes) : splat(0.0F);
  }
  if constexpr (Quantized<Unpacked>) {
    for (std::size_t step = 0; step < count; ++step) accumulate(slab, P::slab, step, input, stride, sums);
  } else {
#pragma GCC unroll 4
    for (std::size_t step = 0; step < count; ++step) accumulate(slab, P::slab, step, input, stride, sums);
  }
  store(output, lanes, output_stride, sums);
}

/// Adds a slab of `all_groups` groups' columns to every token's sums, `groups` at a time.
template <std::size_t groups, class Unpacked>
[[gnu::flatten, gnu::noinline]] void multiply_slab(const Product& product, const Unpacked* slab, std::size_t all_groups,
                                                   Span steps, float* output, const Upcoming& upcoming) {
  using P = Plan<Unpacked>;
  constexpr std::size_t tokens = P::tile.tokens;
  const std::size_t stride = product.input_stride;
  const std::size_t output_stride = product.output_stride;
  const auto* input = static_cast<const typename P::Input*>(product.input) + steps.begin;
  const std::size_t count = steps.end - steps.begin;
  const std::size_t tiles = parts_of(product.tokens, tokens);
  const std::size_t share = parts_of(upcoming.bytes, cache_line * tiles) * cache_line;
  for (std::size_t tile = 0; tile < tiles; ++tile) {
    for (std::size_t byte = tile * share; byte < smaller((tile + 1) * share, upcoming.bytes); byte += cache_line) {
      for (std::size_t group = 0; group < upcoming.groups; ++group) {
        __builtin_prefetch(upcoming.first + group * upcoming.spacing + byte, 0, 2);
      }
    }
    for (std::size_t group = 0; group < (P::slab_groups > P::tile.groups ? all_groups : groups); group += groups) {
      multiply_tile<groups>(slab + group * P::slab, count, steps.begin != 0, input, stride, output + group * lanes,
                            output_stride);
    }
    input += tokens * stride;
    output += tokens * output_stride;
  }
}

/// For many tokens, where the time goes into arithmetic: weights are decoded once, a slab at a time.
template <class Packed>
[[gnu::flatten, gnu::noinline]] void multiply_unpacking(const Product& product) {
  using P = Plan<Packed>;
  using Unpacked = typename P::Unpacked;
  constexpr std::size_t most = P::slab_groups;
  constexpr std::size_t pair = smaller(P::tile.groups, 2);  // The values of a head that is 32 wide are two groups.
  const std::size_t steps = product.columns / P::step_columns;
  const std::size_t slab_steps = parts_of(steps, parts_of(steps, P::slab));
  const auto stored = [&](std::size_t group, std::size_t begin) {
    const std::size_t first = begin * P::step_columns / Packed::columns;
    const std::size_t end = parts_of(smaller(steps, begin + slab_steps) * P::step_columns, Packed::columns);
    return Upcoming{reinterpret_cast<const std::byte*>(group_of<Packed>(product, group) + first),
                    (end - first) * sizeof(Packed), smaller(most, product.groups - group),
                    product.columns / Packed::columns * sizeof(Packed)};
  };
  alignas(cache_line) Unpacked slab[most * P::slab];
  static_assert(sizeof slab <= 90 << 10, "some systems give a thread a stack of only 128 kB");
  for (std::size_t begin = 0; begin < steps; begin += slab_steps) {
    const std::size_t end = smaller(steps, begin + slab_steps);
    for (std::size_t group = 0, count = 0; group < product.groups; group += count) {
      const std::size_t left = product.groups - group;
      count = left >= most || P::tile.groups == 1 ? smaller(left, most) : smaller(left, pair);
      for (std::size_t i = 0; i < count; ++i) {
        const Packed* packed = group_of<Packed>(product, group + i);
        for (std::size_t step = begin; step < end; ++step) unpack(packed, step, slab[i * P::slab + step - begin]);
      }
      const Upcoming upcoming = group + count < product.groups ? stored(group + count, begin) : stored(0, end);
      const auto for_rest = count == 1 ? multiply_slab<1, Unpacked> : multiply_slab<pair, Unpacked>;
      const auto multiply = count == most ? multiply_slab<P::tile.groups, Unpacked> : for_rest;
      multiply(product, slab, count, {begin, end}, product.output + group * lanes, upcoming);
    }
  }
}

void multiply(const Product& product) {
  with_packed_type(product.type, [&]<class Packed>() {
    if constexpr (HasCodebook<Packed>) {
      // Looking entries up takes most of the time, so it is never done twice, and a spare token costs little.
      constexpr std::size_t most = smaller(stream_tile.tokens, 4);
      if (product.tokens > most) return multiply_unpacking<Packed>(product);
      return product.tokens == 1 ? multiply_streaming<Packed, 1>(product, 1)
                                 : multiply_streaming<Packed, most>(product, 1);
    } else {
      const std::size_t tiles = parts_of(product.tokens, stream_tile.tokens);
      if (tiles > streamed_tiles) return multiply_unpacking<Packed>(product);
      with_constant<stream_tile.tokens>(parts_of(product.tokens, tiles),
                                        [&](auto tokens) { multiply_streaming<Packed, tokens>(product, tiles); });
    }
  });
}

void read_values(const PackedF32& column, std::size_t row, float* values) { *values = column.values[row]; }

template <int bits, std::size_t spans, int zero>
void read_values(const UnpackedBlock<bits, spans, zero>& block, std::size_t row, float* values) {
  for (std::size_t quad = 0; quad < block_quads; ++quad) {
    const SpanScale& span = block.scales.span[quad * spans / block_quads];
    float scales[lanes];
    float minimums[lanes];
    std::int32_t codes[lanes];
    store(scales, span.scale);
    store(minimums, span.minimum);
    store(codes, block.quads[quad]);
    for (int byte = 0; byte < 4; ++byte) {
      *values++ =
          __builtin_fmaf(scales[row], static_cast<float>(((codes[row] >> (8 * byte)) & 255) - zero), minimums[row]);
    }
  }
}

void read_row(formats::TensorType type, const std::byte* group, std::size_t row, std::size_t columns, float* values) {
  with_packed_type(type, [&]<class Packed>() {
    using P = Plan<Packed>;
    for (std::size_t step = 0; step < columns / P::step_columns; ++step) {
      typename P::Unpacked unpacked;
      unpack(reinterpret_cast<const Packed*>(group), step, unpacked);
      read_values(unpacked, row, values + step * P::step_columns);
    }
  });
}

}  // namespace
}  // namespace dunnock::cpu::inline DUNNOCK_SET

template <>
const dunnock::cpu::ProductKernels& dunnock::base::kernels_of<dunnock::cpu::ProductKernels, dunnock::simd::isa>() {
  static constexpr cpu::ProductKernels table = {cpu::multiply, cpu::read_row};
  return table;
}
