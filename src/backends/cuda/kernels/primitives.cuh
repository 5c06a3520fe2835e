#pragma once

// What the kernels need of the hardware. Without nvcc, tests/emulated/cuda defines the same names.
#ifdef __CUDACC__

#include <cuda_runtime.h>

#include <cstdint>

#include "backends/cuda/device.h"

namespace dunnock::cuda {

void check(cudaError_t status);

/// Selects the first GPU while it lasts. The caller's thread may be using another, through another library.
class OwnDevice {
 public:
  OwnDevice() {
    if (cudaGetDevice(&previous_) == cudaSuccess && previous_ != 0) cudaSetDevice(0);
  }
  OwnDevice(const OwnDevice&) = delete;
  OwnDevice& operator=(const OwnDevice&) = delete;
  ~OwnDevice() {
    if (previous_ != 0) cudaSetDevice(previous_);
  }

 private:
  int previous_ = 0;
};

template <class Work>
void launch_kernel(Stream& stream, void (*kernel)(Work), int blocks_x, int blocks_y, int threads, const Work& work) {
  const OwnDevice device;
  kernel<<<dim3(blocks_x, blocks_y), threads, 0, static_cast<cudaStream_t>(stream.handle())>>>(work);
  check(cudaGetLastError());
}

/// The value that lane `source` gives. Like `ballot` and the products, it is for all lanes of a warp together.
template <class Value>
__device__ __forceinline__ Value shuffle(Value value, int source) {
  return __shfl_sync(~0U, value, source);
}

__device__ __forceinline__ unsigned ballot(bool condition) { return __ballot_sync(~0U, condition); }

__device__ __forceinline__ std::uint32_t bfloat_pair(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ __forceinline__ std::uint32_t half_pair(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ __forceinline__ float half_to_float(std::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// sums += a * b, for 16 x 16 and 16 x 8 values, in the registers that PTX gives mma.m16n8k16.
template <bool bfloat>
__device__ __forceinline__ void tensor_product(float (&sums)[4], const std::uint32_t (&a)[4],
                                               const std::uint32_t (&b)[2]) {
  if constexpr (bfloat) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
}

}  // namespace dunnock::cuda

#endif
