#pragma once

// What nvcc and backends/cuda/kernels/primitives.cuh give the kernels, for a compiler of the host.

#include <bit>
#include <cmath>
#include <cstdint>

#include "base/half.h"
#include "emulated/cuda/device.h"
#include "emulated/cuda/threads.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define threadIdx ::dunnock::emulated::thread_index
#define blockIdx ::dunnock::emulated::block_index
#define __syncthreads ::dunnock::emulated::wait_for_block
#define __popc std::popcount
#define __uint_as_float std::bit_cast<float, std::uint32_t>
#define __float_as_uint std::bit_cast<std::uint32_t, float>

namespace dunnock::cuda {

inline std::uint64_t __umul64hi(std::uint64_t a, std::uint64_t b) { return __uint128_t{a} * b >> 64; }

template <class Work>
void launch_kernel(Stream& stream, void (*kernel)(Work), int blocks_x, int blocks_y, int threads, const Work& work) {
  const emulated::Index blocks = {static_cast<unsigned>(blocks_x), static_cast<unsigned>(blocks_y)};
  emulated::enqueue(stream, [=] { emulated::run_grid(blocks, threads, [&] { kernel(work); }); });
}

/// The values of all lanes.
template <class Value>
const Value* gather(Value value) {
  auto* values = reinterpret_cast<Value*>(&emulated::next_exchange());
  values[threadIdx.x % 32] = value;
  emulated::wait_for_warp(sizeof(Value));
  return values;
}

template <class Value>
Value shuffle(Value value, int source) {
  return gather(value)[source % 32];
}

inline unsigned ballot(bool condition) {
  const bool* conditions = gather(condition);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= (conditions[lane] ? 1U : 0U) << lane;
  return bits;
}

inline std::uint32_t bfloat_pair(float low, float high) {
  return base::to_bfloat(low) | std::uint32_t{base::to_bfloat(high)} << 16;
}

inline std::uint32_t half_pair(float low, float high) {
  return base::to_half(low).bits | std::uint32_t{base::to_half(high).bits} << 16;
}

inline float half_to_float(std::uint16_t bits) { return base::to_float({bits}); }

/// mma.m16n8k16, with the fragments that PTX defines. Like a tensor core, it rounds once for all 16 products.
template <bool bfloat>
[[gnu::noinline]] void tensor_product(float (&sums)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  struct Operands {
    float a[16][16];
    float b[8][16];
  };
  auto& operands = reinterpret_cast<Operands&>(emulated::next_exchange());
  const unsigned g = threadIdx.x % 32 / 4;
  const unsigned t = threadIdx.x % 4;
  const auto value = [](std::uint32_t pair, int index) {
    const auto bits = static_cast<std::uint16_t>(pair >> (16 * index));
    return bfloat ? base::bfloat_to_float(bits) : half_to_float(bits);
  };
  for (int i = 0; i < 8; ++i) operands.a[g + i / 2 % 2 * 8][2 * t + i % 2 + i / 4 * 8] = value(a[i / 2], i % 2);
  for (int i = 0; i < 4; ++i) operands.b[g][2 * t + i % 2 + i / 2 * 8] = value(b[i / 2], i % 2);
  emulated::wait_for_warp(bfloat ? 100 : 101);

  double exact[4] = {sums[0], sums[1], sums[2], sums[3]};
  for (int k = 0; k < 16; ++k) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) exact[i] += double{operands.a[g + i / 2 * 8][k]} * operands.b[2 * t + i % 2][k];
  }
  for (int i = 0; i < 4; ++i) sums[i] = static_cast<float>(exact[i]);
}

}  // namespace dunnock::cuda
