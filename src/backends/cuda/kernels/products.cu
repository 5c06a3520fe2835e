// Matrix products. A row's columns are cut into eight parts by the matrix's shape alone. Each part is summed in order,
// and then the parts are, so a token's result is the same in either kernel.

#include "backends/cuda/kernels/warp.cuh"

namespace dunnock::cuda {
namespace {

constexpr int parts = 8;

/// One lane's part of one step of a matrix.
template <int bits, Scaling scaling>
struct Share {
  static constexpr int high_bits = Coding{bits, scaling}.high_bits();
  static constexpr int scale_count = Coding{bits, scaling}.scales();
  static constexpr std::size_t step_bytes = Coding{bits, scaling}.step_bytes();

  Words<step_pieces> low;
  Words<high_bits == 0 ? 1 : high_bits> high;
  Words<2 * scale_count> scales;

  __device__ __forceinline__ void read(const std::byte* step) {
    low = load<decltype(low)>(step + lane() * sizeof low);
    if constexpr (high_bits > 0)
      high = load<decltype(high)>(step + Coding{bits, scaling}.high_start() + lane() * sizeof high);
    scales = load<decltype(scales)>(step + Coding{bits, scaling}.scales_start() + lane() / 4 * sizeof scales);
  }

  __device__ __forceinline__ float scale(int index) const {
    return half_to_float(static_cast<std::uint16_t>(scales.at[index / 2] >> (index % 2 * 16)));
  }

  /// The whole number that the scale multiplies.
  __device__ __forceinline__ float level(int piece, int column) const {
    std::uint32_t code = (low.at[piece] >> (4 * column)) & 15;
    if constexpr (high_bits > 0) {
      const int bit = (piece * piece_columns + column) * high_bits;
      code |= ((high.at[bit / 32] >> (bit % 32)) & ((1 << high_bits) - 1)) << 4;
    }
    if constexpr (scaling == Scaling::table) {
      // The levels plus 128, a byte each.
      code = ((code < 8 ? 0x766A5D4F3F2D1801ULL : 0xF1D9C5B5A6998D81ULL) >> (code % 8 * 8)) & 255;
    }
    constexpr int zero = scaling == Scaling::offset ? 0 : scaling == Scaling::table ? 128 : 8 << high_bits;
    // Quicker than the instruction that converts.
    return __uint_as_float(0x4B000000 | code) - (0x1p23F + zero);
  }

  __device__ __forceinline__ Piece piece(int index) const {
    float factor = scale(index * scale_count);
    float offset = 0;
    if constexpr (scaling == Scaling::offset) offset = scale(2 * index + 1);
    if constexpr (scaling == Scaling::halves) factor = lane() % 4 < 2 ? factor : scale(2 * index + 1);
    Piece values;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values.at[i] =
          bfloat_pair(fmaf(level(index, 2 * i), factor, offset), fmaf(level(index, 2 * i + 1), factor, offset));
    }
    return values;
  }
};

template <>
struct Share<16, Scaling::centred> {
  static constexpr std::size_t step_bytes = Coding{16, Scaling::centred}.step_bytes();

  Piece pieces[step_pieces];

  __device__ __forceinline__ void read(const std::byte* step) {
#pragma unroll
    for (int i = 0; i < step_pieces; ++i) pieces[i] = load<Piece>(step + (i * lanes + lane()) * sizeof(Piece));
  }

  __device__ __forceinline__ Piece piece(int index) const { return pieces[index]; }
};

template <class Weights, int groups, int tiles>
__device__ __forceinline__ void add_step(const Product& work, const Weights (&shares)[groups], int step, int first_tile,
                                         float (&sums)[groups][tiles][4]) {
#pragma unroll
  for (int block = 0; block < 2; ++block) {
    Piece rows[groups][2];
#pragma unroll
    for (int i = 0; i < 2 * groups; ++i) rows[i / 2][i % 2] = shares[i / 2].piece(2 * block + i % 2);
    Piece inputs[tiles];
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      const int first = (((first_tile + tile) * work.matrix.steps + step) * 2 + block) * tile_tokens * block_columns;
      inputs[tile] = load<Piece>(work.input + first + lane() * piece_columns);
    }
#pragma unroll
    for (int i = 0; i < groups * tiles; ++i)
      multiply<true>(sums[i % groups][i / groups], rows[i % groups], inputs[i / groups]);
  }
}

/// One warp's sums over one part of the columns. It asks for `depth` steps of weights before it uses the first.
template <class Weights, int depth, int groups, int tiles>
__device__ __forceinline__ void sum_part(const Product& work, int first_group, int first_tile, int part,
                                         float (&sums)[groups][tiles][4]) {
  const Matrix& matrix = work.matrix;
  const int part_steps = divide_up(matrix.steps, parts);
  const int end = smaller((part + 1) * part_steps, matrix.steps);
  for (int step = part * part_steps; step < end; step += depth) {
    Weights shares[depth][groups];
#pragma unroll
    for (int i = 0; i < depth * groups; ++i) {
      const std::size_t group = smaller(first_group + i % groups, matrix.groups - 1);
      shares[i / groups][i % groups].read(
          matrix.weights + (group * matrix.steps + smaller(step + i / groups, end - 1)) * Weights::step_bytes);
    }
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      if (step + i < end) add_step(work, shares[i], step + i, first_tile, sums);
    }
  }
}

__device__ __forceinline__ float activate(const Product& work, float x) {
  const float slope = work.gelu ? x * fmaf(x * x, 0.0713548163F, 1.5957691216F) : x;
  return x / (1 + expf(-slope));
}

/// Writes a lane's results for one token: those of the rows g and g + 8.
__device__ void finish(const Product& work, int group, int token, float upper, float lower) {
  if (group >= work.matrix.groups || token >= work.tokens) return;
  const int row = group * group_rows + lane() / 4;
  if (work.matrix.bias != nullptr) {
    upper += work.matrix.bias[row];
    lower += work.matrix.bias[row + 8];
  }
  const int steps = work.matrix.groups * group_rows / step_columns;
  if (work.result == Product::Result::floats) {
    float* floats = work.floats + static_cast<std::size_t>(token) * work.stride + row;
    floats[0] = upper * work.scale;
    floats[8] = lower * work.scale;
    if (!std::isfinite(upper * work.scale) || !std::isfinite(lower * work.scale)) {
      work.alarm.raise(backends::Fault::Kind::not_finite);
    }
  } else if (work.result == Product::Result::gated) {
    work.hidden[input_index(token, group * 8 + lane() / 4, steps / 2)] = to_bfloat(activate(work, upper) * lower);
  } else {
    work.hidden[input_index(token, row, steps)] = to_bfloat(activate(work, upper));
    work.hidden[input_index(token, row + 8, steps)] = to_bfloat(activate(work, lower));
  }
}

__device__ __forceinline__ void finish(const Product& work, int group, int tile, const float (&sums)[4]) {
#pragma unroll
  for (int i = 0; i < 2; ++i) finish(work, group, tile * tile_tokens + lane() % 4 * 2 + i, sums[i], sums[2 + i]);
}

/// Few tokens are bound by memory, so each part has a warp of its own, and many loads are on their way at once.
template <class Weights, int tiles>
__global__ void __launch_bounds__(parts* lanes) narrow_product(const Product work) {
  __shared__ float part_sums[parts][tiles][4][lanes];
  const int group = static_cast<int>(blockIdx.x);
  const int first_tile = static_cast<int>(blockIdx.y) * tiles;
  float sums[1][tiles][4] = {};
  sum_part<Weights, 4>(work, group, first_tile, warp(), sums);
#pragma unroll
  for (int i = 0; i < 4 * tiles; ++i) part_sums[warp()][i / 4][i % 4][lane()] = sums[0][i / 4][i % 4];
  __syncthreads();
  if (warp() >= tiles) return;
  float totals[4] = {};
#pragma unroll
  for (int i = 0; i < 4 * parts; ++i) totals[i % 4] += part_sums[i / 4][warp()][i % 4][lane()];
  finish(work, group, first_tile + warp(), totals);
}

constexpr int wide_warps = 4;
constexpr int wide_groups = 2;
constexpr int wide_tiles = product_tokens / tile_tokens;

/// Many tokens are bound by arithmetic, so a warp takes 32 rows and 64 tokens through all the parts.
template <class Weights>
__global__ void __launch_bounds__(wide_warps* lanes) wide_product(const Product work) {
  // Blocks that run together take the same rows, which then come from memory once.
  const int first_tile = static_cast<int>(blockIdx.x) * wide_tiles;
  const int first_group = (static_cast<int>(blockIdx.y) * wide_warps + warp()) * wide_groups;
  if (first_group >= work.matrix.groups) return;
  float totals[wide_groups * wide_tiles][4] = {};
#pragma unroll 1
  for (int part = 0; part < parts; ++part) {
    float sums[wide_groups][wide_tiles][4] = {};
    sum_part<Weights, 1>(work, first_group, first_tile, part, sums);
#pragma unroll
    for (int i = 0; i < wide_groups * wide_tiles * 4; ++i)
      totals[i / 4][i % 4] += sums[i / 4 / wide_tiles][i / 4 % wide_tiles][i % 4];
  }
#pragma unroll
  for (int i = 0; i < wide_groups * wide_tiles; ++i)
    finish(work, first_group + i / wide_tiles, first_tile + i % wide_tiles, totals[i]);
}

template <class Weights>
void launch_in(Stream& stream, const Product& work) {
  const int groups = work.matrix.groups;
  if (work.tokens <= tile_tokens) {
    launch_kernel(stream, narrow_product<Weights, 1>, groups, 1, parts * lanes, work);
  } else if (work.tokens <= product_tokens) {
    launch_kernel(stream, narrow_product<Weights, 4>, groups, divide_up(work.tokens, 4 * tile_tokens), parts * lanes,
                  work);
  } else {
    launch_kernel(stream, wide_product<Weights>, divide_up(work.tokens, product_tokens),
                  divide_up(groups, wide_warps * wide_groups), wide_warps * lanes, work);
  }
}

}  // namespace

void launch(Stream& stream, const Product& work) {
  formats::with_block(work.matrix.type, [&]<class Block>(const Block& /*tag*/) {
    if constexpr (Supported<Block>) launch_in<Share<coding_of<Block>().bits, coding_of<Block>().scaling>>(stream, work);
  });
}

}  // namespace dunnock::cuda
