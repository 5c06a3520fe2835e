#pragma once

#include <cmath>
#include <cstdint>

#include "backends/cuda/kernels.h"
#include "backends/cuda/kernels/primitives.cuh"

// What the kernels share. Sums over lanes always fold in the same order.
namespace dunnock::cuda {

constexpr int divide_up(int value, int unit) { return (value + unit - 1) / unit; }
constexpr int smaller(int a, int b) { return a < b ? a : b; }

__device__ __forceinline__ int thread() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane() { return thread() % lanes; }
__device__ __forceinline__ int warp() { return thread() / lanes; }

/// Over each run of `size` lanes.
template <int size = lanes, class Value>
__device__ __forceinline__ Value warp_sum(Value value) {
#pragma unroll
  for (int distance = size / 2; distance > 0; distance /= 2) value += shuffle(value, lane() ^ distance);
  return value;
}

template <int size = lanes>
__device__ __forceinline__ float warp_max(float value) {
#pragma unroll
  for (int distance = size / 2; distance > 0; distance /= 2) value = fmaxf(value, shuffle(value, lane() ^ distance));
  return value;
}

/// Gives lane w of every warp the value that warp w has, and 0 where the block has no such warp.
template <int warps, class Value>
__device__ __forceinline__ Value across_warps(Value value) {
  __shared__ Value values[warps];
  if (lane() == 0) values[warp()] = value;
  __syncthreads();
  value = lane() < warps ? values[lane()] : 0;
  __syncthreads();
  return value;
}

/// Aligned, so that it is one load.
template <int count>
struct alignas(4 * count) Words {
  std::uint32_t at[count];
};

/// Eight values of 16 bits.
using Piece = Words<4>;

template <class Value>
__device__ __forceinline__ Value load(const void* address) {
  return *static_cast<const Value*>(address);
}

/// Adds the products of 16 rows with 8 others, over 32 columns. Lane 4g + t gives quarter t of the rows g and g + 8,
/// and of the other row g. It gets the sums of row g with the others 2t and 2t + 1, and then those of row g + 8.
template <bool bfloat>
__device__ __forceinline__ void multiply(float (&sums)[4], const Piece (&rows)[2], const Piece& other) {
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    tensor_product<bfloat>(sums, {rows[0].at[i], rows[1].at[i], rows[0].at[i + 1], rows[1].at[i + 1]},
                           {other.at[i], other.at[i + 1]});
  }
}

__device__ __forceinline__ Bfloat to_bfloat(float value) { return {static_cast<std::uint16_t>(bfloat_pair(value, 0))}; }

}  // namespace dunnock::cuda
