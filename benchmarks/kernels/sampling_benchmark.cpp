#include "sampling_floor.h"

#include "base/simd.h"

namespace dunnock {
namespace {

using namespace simd;

float sum_of_exponentials(const float* logits, std::size_t count) {
  F32 peaks = load(logits);
  for (const float* run = logits; run < logits + count; run += 4 * lanes) {
    peaks = max(peaks, max(max(load(run), load(run + lanes)), max(load(run + 2 * lanes), load(run + 3 * lanes))));
  }
  const F32 peak = splat(max(peaks));
  F32 total = splat(0.0F);
  // The cheapest exponential there is, and no guard against underflow.
  const F32 log2e = splat(0x1.715476p0F);
  for (std::size_t at = 0; at < count; at += lanes) total = total + exp2_of_product(load(logits + at) - peak, log2e);
  return sum(total);
}

}  // namespace

template <>
const SamplingFloor& base::kernels_of<SamplingFloor, simd::isa>() {
  static constexpr SamplingFloor table = {sum_of_exponentials};
  return table;
}

}  // namespace dunnock
