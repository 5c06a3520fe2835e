// The steps between products, on one token's row or on one of its heads.

#include "backends/cuda/kernels/warp.cuh"

namespace dunnock::cuda {
namespace {

constexpr int row_warps = 8;
constexpr int head_warps = 4;

/// A norm, fitted to one row.
struct Normalizer {
  Norm norm;
  float mean = 0;
  float factor = 1;

  __device__ __forceinline__ float operator()(float value, int column) const {
    if (norm.weight == nullptr) return value;
    return fmaf((value - mean) * factor, norm.weight[column], norm.bias != nullptr ? norm.bias[column] : 0.0F);
  }
};

/// For one warp, or for all the warps of a block.
template <int warps, class Term>
__device__ __forceinline__ float mean_of(int size, Term term) {
  float sum = 0;
  for (int i = thread() % (warps * lanes); i < size; i += warps * lanes) sum += term(i);
  sum = warp_sum(sum);
  if constexpr (warps > 1) sum = warp_sum(across_warps<warps>(sum));
  return sum / static_cast<float>(size);
}

template <int warps, class Value>
__device__ __forceinline__ Normalizer fit(const Norm& norm, int size, Value value) {
  if (norm.weight == nullptr) return {norm};
  const float mean = norm.centred ? mean_of<warps>(size, value) : 0;
  const float variance = mean_of<warps>(size, [&](int i) { return (value(i) - mean) * (value(i) - mean); });
  // An infinite variance would give a factor of 0, and so a row that looks sound.
  return {norm, mean, std::isfinite(variance) ? 1 / sqrtf(variance + norm.epsilon) : NAN};
}

__global__ void __launch_bounds__(row_warps* lanes) add_and_norm(const AddAndNorm work) {
  const int token = static_cast<int>(blockIdx.x);
  const int row = work.rows != nullptr ? work.rows[token] : token;
  float* x = work.residual + row * work.width;
  const auto branch = [&](int i) { return work.branch[row * work.branch_stride + i]; };
  const Normalizer branch_norm = fit<row_warps>(work.branch_norm, work.width, branch);
  const auto sum = [&](int i) {
    return work.branch != nullptr ? fmaf(branch_norm(branch(i), i), work.branch_scale, x[i]) : x[i];
  };
  const Normalizer norm = fit<row_warps>(work.norm, work.width, sum);
  if (std::isnan(norm.factor)) work.alarm.raise(backends::Fault::Kind::not_finite);

  const int steps = divide_up(work.width, step_columns);
  for (int i = thread(); i < steps * step_columns; i += row_warps * lanes) {
    float normalized = 0;
    if (i < work.width) {
      const float value = sum(i);
      if (work.rows == nullptr) x[i] = value;
      normalized = norm(value, i);
    }
    work.input[input_index(token, i, steps)] = to_bfloat(normalized);
  }
}

template <class Value>
__device__ __forceinline__ float rotated(const Rope& rope, int position, int column, Value value) {
  if (column >= 2 * rope.pairs) return value(column);
  const int pair = rope.adjacent ? column / 2 : column % rope.pairs;
  const int first = rope.adjacent ? 2 * pair : pair;
  const int second = first + (rope.adjacent ? 1 : rope.pairs);
  float sine = 0;
  float cosine = 0;
  sincosf(static_cast<float>(position) * rope.frequencies[pair], &sine, &cosine);
  return rope.scale * fmaf(value(column), cosine, column == first ? -value(second) * sine : value(first) * sine);
}

/// A warp for each head: first the queries, then the keys, then the values.
__global__ void __launch_bounds__(head_warps* lanes) write_kv(const WriteKv work) {
  const Heads& heads = work.heads;
  const int slot = static_cast<int>(blockIdx.x);
  const int index = static_cast<int>(blockIdx.y) * head_warps + warp();
  if (index >= heads.count + 2 * heads.kv_count) return;
  const bool is_query = index < heads.count;
  const bool is_value = index >= heads.count + heads.kv_count;
  const int head = is_query ? index : (index - heads.count) % heads.kv_count;
  const float* own = work.projected + slot * work.stride + head * heads.width;
  const float* source = own + (is_query ? 0 : is_value ? work.first_value : work.first_key);

  const Normalizer norm = fit<1>(is_query   ? work.query_norm
                                 : is_value ? Norm{}
                                            : work.key_norm,
                                 heads.width, [&](int i) { return source[i]; });
  const auto normalized = [&](int i) { return norm(source[i], i); };
  const int position = heads.slots[slot].position;
  Half* target = is_query ? heads.query(slot, head) : heads.page(slot, position, head);
  for (int i = lane(); i < heads.padded_width; i += lanes) {
    const float value = i >= heads.width ? 0 : is_value ? source[i] : rotated(work.rope, position, i, normalized);
    const Half half = {static_cast<std::uint16_t>(half_pair(value, 0))};
    if (!std::isfinite(half_to_float(half.bits))) work.alarm.raise(backends::Fault::Kind::outside_f16);
    const int in_page = is_value ? value_index(position % page_tokens, i, heads.padded_width)
                                 : key_index(position % page_tokens, i, heads.padded_width);
    target[is_query ? i : in_page] = half;
  }
}

}  // namespace

void launch(Stream& stream, const AddAndNorm& work) {
  launch_kernel(stream, add_and_norm, work.tokens, 1, row_warps * lanes, work);
}

void launch(Stream& stream, const WriteKv& work) {
  const int blocks = divide_up(work.heads.count + 2 * work.heads.kv_count, head_warps);
  launch_kernel(stream, write_kv, work.tokens, blocks, head_warps * lanes, work);
}

}  // namespace dunnock::cuda
