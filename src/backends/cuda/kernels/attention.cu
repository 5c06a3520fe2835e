// Attention, for prefill and decode alike. Positions are dealt out by their absolute number: in segments to the parts,
// and within a segment in spans of 32 to eight warps. Each warp keeps a running softmax. The warps of a part are merged
// in order, and then the parts are, whether one block computed them all or each had its own. A span or a part that a
// query cannot see changes nothing for it, so its result does not depend on the other queries of its tile.

#include "backends/cuda/kernels/warp.cuh"

namespace dunnock::cuda {
namespace {

constexpr int attention_warps = 8;
constexpr int span_positions = 32;
constexpr int warp_rows = group_rows / attention_warps;
static_assert(segment_positions % (attention_warps * span_positions) == 0);

// Places in a partial result.
constexpr int peak_index = 0;
constexpr int total_index = 1;
constexpr int first_sum = 2;

/// The grid is [tile][KV head], or for a split [tile][part * KV heads + KV head].
__device__ __forceinline__ int kv_head_of(const Attention& work) {
  return static_cast<int>(blockIdx.y) % work.heads.kv_count;
}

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
  return {slot, kv_head_of(work) * gqa_ratio + query % gqa_ratio, work.heads.slots[slot].position};
}

__device__ __forceinline__ int first_visible(const Attention& work, int position) {
  return work.window != 0 && position >= work.window ? position + 1 - work.window : 0;
}

/// The positions that any query of the block's tile sees.
struct Reach {
  int slot;
  int start;
  int end;

  __device__ __forceinline__ explicit Reach(const Attention& work) {
    const Origin earliest = origin_of(work, 0);
    slot = earliest.slot;
    start = first_visible(work, earliest.position);
    end = origin_of(work, group_rows).position + 1;
  }

  /// Where the first of a part's segments begins that does not lie wholly before `start`.
  __device__ __forceinline__ int first_segment(int part) const {
    const int first = start / segment_positions;
    return (first + (part + attention_parts - first % attention_parts) % attention_parts) * segment_positions;
  }

  __device__ __forceinline__ bool touches(int part) const { return first_segment(part) < end; }
};

/// 2^(score - peak), and 0 where nothing has been seen.
__device__ __forceinline__ float weight_of(float score, float peak) {
  return exp2f(score - (peak == -INFINITY ? 0 : peak));
}

template <int blocks>
using Partials = float[group_rows][partial_floats(blocks * block_columns)];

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

  /// For all warps together. Gives each query its partial result.
  __device__ __forceinline__ void merge(Partials<blocks>& results) {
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
      shares[row] = weight_of(peaks[row], peak);
      if (warp() != 0 || lane() % 4 != 0) continue;
      results[query][peak_index] = peak;
      results[query][total_index] = total;
    }
#pragma unroll 1
    for (int writer = 0; writer < attention_warps; ++writer) {
      if (writer == warp()) {
#pragma unroll
        for (int i = 0; i < 16 * blocks; ++i) {
          float& result = results[lane() / 4 + i % 4 / 2 * 8][first_sum + i / 4 * 8 + lane() % 4 * 2 + i % 2];
          result = fmaf(sums[i / 4][i % 4], shares[i % 4 / 2], writer == 0 ? 0 : result);
        }
      }
      __syncthreads();
    }
  }
};

/// For the whole block together.
template <int blocks>
__device__ __forceinline__ void attend_to(const Attention& work, const Reach& reach, int part,
                                          Partials<blocks>& results) {
  const Heads& heads = work.heads;
  Softmax<blocks> softmax(work);
  for (int segment = reach.first_segment(part); segment < reach.end; segment += attention_parts * segment_positions) {
    const int end = smaller(reach.end, segment + segment_positions);
#pragma unroll 1
    for (int first = segment + warp() * span_positions; first < end; first += attention_warps * span_positions) {
      if (first + span_positions <= reach.start) continue;
      const Half* page = heads.page(reach.slot, first, kv_head_of(work));
      float scores[4][4] = {};
      softmax.score(page, first, heads.padded_width, scores);
      const Piece weights[2] = {softmax.softmax_weights(work, 0, first, scores),
                                softmax.softmax_weights(work, 1, first, scores)};
      softmax.add_values(page, first, reach.end, heads.padded_width, weights);
    }
  }
  softmax.merge(results);
}

/// The parts of one query that a warp has merged so far. Each lane keeps one column of each block.
template <int blocks>
struct Merged {
  float peak = -INFINITY;
  float total = 0;
  float sums[blocks] = {};

  __device__ __forceinline__ void add(const float* partial, int width) {
    if (partial[total_index] == 0) return;  // Only other queries of the tile see this part.
    const float highest = fmaxf(peak, partial[peak_index]);
    const float kept = weight_of(peak, highest);
    const float share = weight_of(partial[peak_index], highest);
    peak = highest;
    total = fmaf(partial[total_index], share, total * kept);
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      const int column = block * block_columns + lane();
      if (column < width) sums[block] = fmaf(partial[first_sum + column], share, sums[block] * kept);
    }
  }

  __device__ __forceinline__ void write(const Attention& work, int row) const {
    const Heads& heads = work.heads;
    const Origin origin = origin_of(work, row);
    const int steps = divide_up(heads.count * heads.width, step_columns);
    const int first = origin.head * heads.width;
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      const int column = block * block_columns + lane();
      if (column < heads.width)
        work.output[input_index(origin.slot, first + column, steps)] = to_bfloat(sums[block] / total);
    }
    if (origin.head + 1 != heads.count) return;
    // The last head writes the padding too.
    for (int column = first + heads.width + lane(); column < steps * step_columns; column += lanes) {
      work.output[input_index(origin.slot, column, steps)] = {};
    }
  }
};

template <int blocks>
__global__ void __launch_bounds__(attention_warps* lanes) attend_to_all_parts(const Attention work) {
  __shared__ Partials<blocks> results;
  const Reach reach(work);
  Merged<blocks> merged[warp_rows];
#pragma unroll 1
  for (int part = 0; part < attention_parts; ++part) {
    if (!reach.touches(part)) continue;
    attend_to<blocks>(work, reach, part, results);
#pragma unroll
    for (int i = 0; i < warp_rows; ++i) merged[i].add(results[warp() + i * attention_warps], work.heads.width);
  }
#pragma unroll
  for (int i = 0; i < warp_rows; ++i) {
    const int row = warp() + i * attention_warps;
    if (row < work.tiles[blockIdx.x].queries) merged[i].write(work, row);
  }
}

__device__ __forceinline__ float* partial_of(const Attention& work, int part, int row) {
  const int block = static_cast<int>(blockIdx.x) * work.heads.kv_count + kv_head_of(work);
  return work.partials +
         ((block * attention_parts + part) * group_rows + row) * partial_floats(work.heads.padded_width);
}

template <int blocks>
__global__ void __launch_bounds__(attention_warps* lanes) attend_to_one_part(const Attention work) {
  __shared__ Partials<blocks> results;
  const Reach reach(work);
  const int part = static_cast<int>(blockIdx.y) / work.heads.kv_count;
  if (!reach.touches(part)) return;
  attend_to<blocks>(work, reach, part, results);
  for (int row = warp(); row < work.tiles[blockIdx.x].queries; row += attention_warps) {
    float* partial = partial_of(work, part, row);
    for (int i = lane(); i < partial_floats(work.heads.padded_width); i += lanes) partial[i] = results[row][i];
  }
}

template <int blocks>
__global__ void __launch_bounds__(attention_warps* lanes) merge_parts(const Attention work) {
  const Reach reach(work);
  for (int row = warp(); row < work.tiles[blockIdx.x].queries; row += attention_warps) {
    Merged<blocks> merged;
    for (int part = 0; part < attention_parts; ++part) {
      if (reach.touches(part)) merged.add(partial_of(work, part, row), work.heads.width);
    }
    merged.write(work, row);
  }
}

template <int blocks>
void launch_attention(Stream& stream, const Attention& work) {
  constexpr int threads = attention_warps * lanes;
  const int kv_heads = work.heads.kv_count;
  if (work.split) {
    launch_kernel(stream, attend_to_one_part<blocks>, work.tile_count, attention_parts * kv_heads, threads, work);
    launch_kernel(stream, merge_parts<blocks>, work.tile_count, kv_heads, threads, work);
  } else {
    launch_kernel(stream, attend_to_all_parts<blocks>, work.tile_count, kv_heads, threads, work);
  }
}

}  // namespace

void launch(Stream& stream, const Attention& work) {
  const int blocks = work.heads.padded_width / block_columns;
  if (blocks <= 2) {
    launch_attention<2>(stream, work);
  } else if (blocks <= 4) {
    launch_attention<4>(stream, work);
  } else {
    launch_attention<max_head_width / block_columns>(stream, work);
  }
}

}  // namespace dunnock::cuda
