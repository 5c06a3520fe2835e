// Attention, for prefill and decode alike. Positions are dealt out to eight warps in spans of 32, by their absolute
// number. Each warp keeps a running softmax, and the eight are merged in order. A span that a query cannot see changes
// nothing for it, so its result does not depend on the other queries of its tile.

#include "backends/cuda/kernels/warp.cuh"

namespace dunnock::cuda {
namespace {

constexpr int attention_warps = 8;
constexpr int span_positions = 32;

/// Where one query of a tile comes from.
struct Origin {
  int slot;
  int head;
  int position;
};

/// Past the tile's end, the last query stands in.
__device__ __forceinline__ Origin origin_of(const Attention& work, int row) {
  const QueryTile tile = work.tiles[blockIdx.x];
  const int gqa_ratio = work.heads.count / work.heads.kv_count;
  const int query = tile.first_query + smaller(row, tile.queries - 1);
  const int slot = tile.first_slot + query / gqa_ratio;
  return {slot, static_cast<int>(blockIdx.y) * gqa_ratio + query % gqa_ratio, work.heads.slots[slot].position};
}

__device__ __forceinline__ int first_visible(const Attention& work, int position) {
  return work.window != 0 && position >= work.window ? position + 1 - work.window : 0;
}

/// 2^(score - peak), and 0 where nothing has been seen.
__device__ __forceinline__ float weight_of(float score, float peak) {
  return exp2f(score - (peak == -INFINITY ? 0 : peak));
}

/// One warp's running softmax. Lane 4g + t keeps the queries g and g + 8. Heads have at most `blocks` blocks.
template <int blocks>
struct Softmax {
  Piece queries[blocks][2];
  int positions[2];
  float peaks[2] = {-INFINITY, -INFINITY};
  float totals[2] = {};
  float sums[4 * blocks][4] = {};

  __device__ __forceinline__ explicit Softmax(const Attention& work) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const Origin origin = origin_of(work, lane() / 4 + 8 * row);
      positions[row] = origin.position;
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        const int column = smaller(block * block_columns, work.heads.padded_width - block_columns);
        queries[block][row] =
            load<Piece>(work.heads.query(origin.slot, origin.head) + column + lane() % 4 * piece_columns);
      }
    }
  }

  /// Keys are taken in such an order that `scores[j][2 * row + c]` is for the position first + 8t + 2j + c. A lane's
  /// weights are then one piece.
  __device__ __forceinline__ void score(const Half* page, int first, int width, float (&scores)[4][4]) const {
    const int own = first % page_tokens + lane() / 8 * 8 + lane() / 4 % 2;
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      if (block * block_columns >= width) break;
      const int column = block * block_columns + lane() % 4 * piece_columns;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        multiply<false>(scores[j], queries[block], load<Piece>(page + key_index(own + 2 * j, column, width)));
      }
    }
  }

  /// Turns one query's scores into weights, and rescales what it has summed so far.
  __device__ __forceinline__ Piece softmax_weights(const Attention& work, int row, int first,
                                                   const float (&scores)[4][4]) {
    const float scale = work.scale * 1.442695041F;
    float own[piece_columns];
    float peak = peaks[row];
#pragma unroll
    for (int i = 0; i < piece_columns; ++i) {
      const int position = first + lane() % 4 * piece_columns + i;
      const bool visible = position <= positions[row] && position >= first_visible(work, positions[row]);
      own[i] = visible ? scores[i / 2][2 * row + i % 2] * scale : -INFINITY;
      peak = fmaxf(peak, own[i]);
    }
    peak = warp_max<4>(peak);
    const float rescale = peak == peaks[row] ? 1 : weight_of(peaks[row], peak);
    peaks[row] = peak;
    totals[row] *= rescale;
#pragma unroll
    for (int i = 0; i < 8 * blocks; ++i) sums[i / 2][2 * row + i % 2] *= rescale;

    Piece weights;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float low = weight_of(own[2 * i], peak);
      const float high = weight_of(own[2 * i + 1], peak);
      totals[row] += low + high;
      weights.at[i] = half_pair(low, high);
    }
    return weights;
  }

  /// From `end` on a page may hold anything, even a NaN, which a weight of 0 would not take out.
  __device__ __forceinline__ void add_values(const Half* page, int first, int end, int width,
                                             const Piece (&weights)[2]) {
    const int own = first + lane() % 4 * piece_columns;
#pragma unroll
    for (int tile = 0; tile < 4 * blocks; ++tile) {
      if (8 * tile >= width) break;
      Piece values = load<Piece>(page + value_index(own % page_tokens, 8 * tile + lane() / 4, width));
#pragma unroll
      for (int i = 0; i < 4; ++i) values.at[i] &= own + 2 * i + 1 < end ? ~0U : own + 2 * i < end ? 0xFFFFU : 0;
      multiply<false>(sums[tile], weights, values);
    }
  }

  /// For all warps together.
  __device__ __forceinline__ void merge(float (&results)[group_rows][blocks * block_columns]) {
    __shared__ float all_peaks[group_rows][attention_warps];
    __shared__ float all_totals[group_rows][attention_warps];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float total = warp_sum<4>(totals[row]);
      if (lane() % 4 != 0) continue;
      all_peaks[lane() / 4 + 8 * row][warp()] = peaks[row];
      all_totals[lane() / 4 + 8 * row][warp()] = total;
    }
    __syncthreads();

    float shares[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int query = lane() / 4 + 8 * row;
      float peak = -INFINITY;
      for (const float each : all_peaks[query]) peak = fmaxf(peak, each);
      float total = 0;
      for (int i = 0; i < attention_warps; ++i)
        total = fmaf(all_totals[query][i], weight_of(all_peaks[query][i], peak), total);
      shares[row] = weight_of(peaks[row], peak) / total;
    }
#pragma unroll 1
    for (int writer = 0; writer < attention_warps; ++writer) {
      if (writer == warp()) {
#pragma unroll
        for (int i = 0; i < 16 * blocks; ++i) {
          float& result = results[lane() / 4 + i % 4 / 2 * 8][i / 4 * 8 + lane() % 4 * 2 + i % 2];
          result = fmaf(sums[i / 4][i % 4], shares[i % 4 / 2], writer == 0 ? 0 : result);
        }
      }
      __syncthreads();
    }
  }
};

template <int blocks>
__global__ void __launch_bounds__(attention_warps* lanes) attend(const Attention work) {
  __shared__ float results[group_rows][blocks * block_columns];
  const Heads& heads = work.heads;
  const Origin earliest = origin_of(work, 0);
  const int end = origin_of(work, group_rows).position + 1;
  const int first_span = first_visible(work, earliest.position) / span_positions;
  const int own_span = first_span + (warp() + attention_warps - first_span % attention_warps) % attention_warps;

  Softmax<blocks> softmax(work);
  for (int first = own_span * span_positions; first < end; first += attention_warps * span_positions) {
    const Half* page = heads.page(earliest.slot, first, static_cast<int>(blockIdx.y));
    float scores[4][4] = {};
    softmax.score(page, first, heads.padded_width, scores);
    const Piece weights[2] = {softmax.softmax_weights(work, 0, first, scores),
                              softmax.softmax_weights(work, 1, first, scores)};
    softmax.add_values(page, first, end, heads.padded_width, weights);
  }
  softmax.merge(results);

  const int steps = divide_up(heads.count * heads.width, step_columns);
  for (int row = warp(); row < work.tiles[blockIdx.x].queries; row += attention_warps) {
    const Origin origin = origin_of(work, row);
    const int first = origin.head * heads.width;
    // The last head writes the padding too.
    const int count = origin.head + 1 == heads.count ? steps * step_columns - first : heads.width;
    for (int i = lane(); i < count; i += lanes) {
      work.output[input_index(origin.slot, first + i, steps)] = to_bfloat(i < heads.width ? results[row][i] : 0);
    }
  }
}

}  // namespace

void launch(Stream& stream, const Attention& work) {
  const int blocks = work.heads.padded_width / block_columns;
  const auto kernel = blocks <= 2 ? attend<2> : blocks <= 4 ? attend<4> : attend<max_head_width / block_columns>;
  launch_kernel(stream, kernel, work.tile_count, work.heads.kv_count, attention_warps * lanes, work);
}

}  // namespace dunnock::cuda
