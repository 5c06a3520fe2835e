// Matrix products: the order in which groups, columns and tokens are visited, which changes speed and never results.

#include "backends/cpu/kernels/accumulate.h"

namespace dunnock::cpu {
inline namespace DUNNOCK_SET {
namespace {

template <class Packed>
struct Plan {
  using Input = float;
  using Unpacked = PackedF32;
  static constexpr std::size_t step_columns = 1;
  static constexpr std::size_t tile = float_tile;  ///< Tokens that share a load of weights.
  static constexpr std::size_t burst = 8;          ///< Steps along one stream before the next has its turn.
  static constexpr std::size_t slab = 192;         ///< Steps that are unpacked at once, into the first cache.
};

template <Quantized Packed>
struct Plan<Packed> {
  using Input = InputBlock;
  using Unpacked = UnpackedBlock<(value_bits<Packed> < 5 ? 5 : value_bits<Packed>), block_spans<Packed>>;
  static constexpr std::size_t step_columns = block_columns;
  static constexpr std::size_t tile = integer_tile;
  static constexpr std::size_t burst = 1;
  static constexpr std::size_t slab = 18;
};

// One core draws more from memory along several streams than along one.
constexpr std::size_t streams = 4;
// Up to this many tiles, reading memory evenly counts for more than unpacking each weight only once.
constexpr std::size_t streamed_tiles = 3;

static_assert(integer_tile <= spare_tokens && float_tile <= spare_tokens);

template <class Packed>
const Packed* group_of(const Product& product, std::size_t group) {
  return reinterpret_cast<const Packed*>(product.weights) + group * (product.columns / Packed::columns);
}

/// For few tokens, where the time goes into reading weights: each is read once, and decoded in registers.
template <class Packed, std::size_t tokens>
[[gnu::flatten, gnu::noinline]] void multiply_streaming(const Product& product, std::size_t tiles) {
  using P = Plan<Packed>;
  const std::size_t steps = product.columns / P::step_columns;
  const std::size_t stride = product.input_stride;
  const auto* input = static_cast<const typename P::Input*>(product.input);
  const std::size_t stream_groups = parts_of(product.groups, streams);
  const std::size_t stream_size = stream_groups * (product.columns / Packed::columns);
  for (std::size_t first = 0; first < stream_groups; ++first) {
    const std::size_t live = parts_of(product.groups - first, stream_groups);
    const Packed* first_group = group_of<Packed>(product, first);
    F32 totals[streamed_tiles][streams][tokens];
    for (std::size_t tile = 0; tile < tiles; ++tile) {
      unroll<streams>(
          [&](auto stream) { unroll<tokens>([&](auto token) { totals[tile][stream][token] = splat(0.0F); }); });
    }
    for (std::size_t begin = 0; begin < steps; begin += P::burst) {
      for (std::size_t tile = 0; tile < tiles; ++tile) {
        for (std::size_t stream = 0; stream < live; ++stream) {
          const Packed* group = first_group + stream * stream_size;
          const auto* x = input + tile * tokens * stride;
          if constexpr (P::burst == 1) {
            accumulate(group, begin, x, stride, totals[tile][stream]);
          } else {
            F32 sums[tokens];
            unroll<tokens>([&](auto token) { sums[token] = totals[tile][stream][token]; });
            if (begin + P::burst <= steps) {
              unroll<P::burst>([&](auto i) { accumulate(group + begin, i, x + begin, stride, sums); });
            } else {
              for (std::size_t step = begin; step < steps; ++step) accumulate(group, step, x, stride, sums);
            }
            unroll<tokens>([&](auto token) { totals[tile][stream][token] = sums[token]; });
          }
        }
      }
    }
    for (std::size_t tile = 0; tile < tiles; ++tile) {
      for (std::size_t stream = 0; stream < live; ++stream) {
        float* output =
            product.output + tile * tokens * product.output_stride + (first + stream * stream_groups) * lanes;
        unroll<tokens>([&](auto token) { store(output + token * product.output_stride, totals[tile][stream][token]); });
      }
    }
  }
}

/// Memory to fetch a little at a time, while the processor is busy with other data.
struct Upcoming {
  const std::byte* next;
  const std::byte* end;
};

/// Adds a slab of one group's columns to every token's sums.
template <class Unpacked>
[[gnu::flatten, gnu::noinline]] void multiply_slab(const Product& product, const Unpacked* slab, std::size_t begin,
                                                   std::size_t steps, float* output, Upcoming upcoming) {
  using P = Plan<Unpacked>;
  const std::size_t stride = product.input_stride;
  const std::size_t output_stride = product.output_stride;
  const auto* input = static_cast<const typename P::Input*>(product.input) + begin;
  const std::size_t tiles = parts_of(product.tokens, P::tile);
  const std::size_t lines = parts_of(static_cast<std::size_t>(upcoming.end - upcoming.next), 64 * tiles);
  for (std::size_t tile = 0; tile < tiles; ++tile) {
    for (std::size_t line = 0; line < lines && upcoming.next < upcoming.end; ++line, upcoming.next += 64) {
      __builtin_prefetch(upcoming.next, 0, 2);
    }
    F32 sums[P::tile];
    unroll<P::tile>([&](auto token) { sums[token] = begin == 0 ? splat(0.0F) : load(output + token * output_stride); });
    if constexpr (Quantized<Unpacked>) {
      for (std::size_t step = 0; step < steps; ++step) accumulate(slab, step, input, stride, sums);
    } else {
#pragma GCC unroll 4
      for (std::size_t step = 0; step < steps; ++step) accumulate(slab, step, input, stride, sums);
    }
    unroll<P::tile>([&](auto token) { store(output + token * output_stride, sums[token]); });
    input += P::tile * stride;
    output += P::tile * output_stride;
  }
}

/// For many tokens, where the time goes into arithmetic: weights are decoded once, a slab at a time.
template <class Packed>
[[gnu::flatten, gnu::noinline]] void multiply_unpacking(const Product& product) {
  using P = Plan<Packed>;
  const std::size_t steps = product.columns / P::step_columns;
  const std::size_t slab_steps = parts_of(steps, parts_of(steps, P::slab));
  const auto address = [&](std::size_t group, std::size_t step) {
    return reinterpret_cast<const std::byte*>(group_of<Packed>(product, group) +
                                              step * P::step_columns / Packed::columns);
  };
  alignas(64) typename P::Unpacked slab[P::slab];
  for (std::size_t begin = 0; begin < steps; begin += slab_steps) {
    const std::size_t end = smaller(steps, begin + slab_steps);
    for (std::size_t group = 0; group < product.groups; ++group) {
      const Packed* packed = group_of<Packed>(product, group);
      for (std::size_t step = begin; step < end; ++step) unpack(packed, step, slab[step - begin]);
      const Upcoming upcoming = group + 1 < product.groups
                                    ? Upcoming{address(group + 1, begin), address(group + 1, end)}
                                    : Upcoming{address(0, end), address(0, smaller(steps, end + slab_steps))};
      multiply_slab(product, slab, begin, end - begin, product.output + group * lanes, upcoming);
    }
  }
}

void multiply(const Product& product) {
  with_packed_type(product.type, [&]<class Packed>() {
    const std::size_t tiles = parts_of(product.tokens, Plan<Packed>::tile);
    if (tiles > streamed_tiles) return multiply_unpacking<Packed>(product);
    with_constant<Plan<Packed>::tile>(parts_of(product.tokens, tiles),
                                      [&](auto tokens) { multiply_streaming<Packed, tokens>(product, tiles); });
  });
}

void read_values(const PackedF32& column, std::size_t row, float* values) { *values = column.values[row]; }

template <int bits, std::size_t spans>
void read_values(const UnpackedBlock<bits, spans>& block, std::size_t row, float* values) {
  for (std::size_t quad = 0; quad < block_quads; ++quad) {
    const SpanScale& span = block.scales.span[quad * spans / block_quads];
    float scales[lanes];
    float minimums[lanes];
    std::int32_t codes[lanes];
    store(scales, span.scale);
    store(minimums, span.minimum);
    store(codes, block.quads[quad]);
    for (int byte = 0; byte < 4; ++byte) {
      *values++ = __builtin_fmaf(scales[row], static_cast<float>((codes[row] >> (8 * byte)) & 255), minimums[row]);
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
}  // namespace DUNNOCK_SET
}  // namespace dunnock::cpu

template <>
const dunnock::cpu::ProductKernels& dunnock::base::kernels_of<dunnock::cpu::ProductKernels, dunnock::simd::isa>() {
  static constexpr cpu::ProductKernels table = {cpu::multiply, cpu::read_row};
  return table;
}
