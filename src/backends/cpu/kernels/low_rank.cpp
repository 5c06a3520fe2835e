// The second product of an adapter's term, which is too shallow to repay unpacking its weights or storing its sums.

#include "backends/cpu/kernels/common.h"
#include "backends/cpu/kernels/dot.h"
#include "backends/cpu/low_rank_kernels.h"

namespace dunnock::cpu::inline DUNNOCK_SET {
namespace {

constexpr std::size_t look_ahead = 2048;  // Bytes.

template <std::size_t groups, std::size_t tokens>
inline void add_tile(const Half* weights, std::size_t rank, const float* input, std::size_t input_stride, float* output,
                     std::size_t output_stride) {
  F32 sums[groups][tokens];
  DUNNOCK_UNROLLED (group, groups) {
    DUNNOCK_UNROLLED (token, tokens) sums[group][token] = load(output + token * output_stride + group * lanes);
  }
  for (std::size_t i = 0; i < rank; ++i) {
    F32 column[groups];
    DUNNOCK_UNROLLED (group, groups) {
      const Half* own = weights + (group * rank + i) * lanes;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end of the weights.
      if (tokens <= 2) __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(own) + look_ahead));
      column[group] = load(own);
    }
    DUNNOCK_UNROLLED (token, tokens) {
      const F32 factor = splat(input[token * input_stride + i]);
      DUNNOCK_UNROLLED (group, groups) sums[group][token] = fma(column[group], factor, sums[group][token]);
    }
  }
  DUNNOCK_UNROLLED (group, groups) {
    DUNNOCK_UNROLLED (token, tokens) store(output + token * output_stride + group * lanes, sums[group][token]);
  }
}

template <std::size_t tokens>
[[gnu::flatten, gnu::noinline]] void add_tokens(const LowRankProduct& product, std::size_t first) {
  constexpr std::size_t most = float_tile.groups;
  const auto [weights, groups, rank, all_tokens, all_input, input_stride, all_output, output_stride] = product;
  const float* input = all_input + first * input_stride;
  float* output = all_output + first * output_stride;
  std::size_t group = 0;
  for (; group + most <= groups; group += most) {
    add_tile<most, tokens>(weights + group * rank * lanes, rank, input, input_stride, output + group * lanes,
                           output_stride);
  }
  for (; group < groups; ++group) {
    add_tile<1, tokens>(weights + group * rank * lanes, rank, input, input_stride, output + group * lanes,
                        output_stride);
  }
}

void add(const LowRankProduct& product) {
  for (std::size_t first = 0; first < product.tokens; first += float_tile.tokens) {
    with_constant<float_tile.tokens>(product.tokens - first, [&](auto tokens) { add_tokens<tokens>(product, first); });
  }
}

}  // namespace
}  // namespace dunnock::cpu::inline DUNNOCK_SET

template <>
const dunnock::cpu::LowRankKernels& dunnock::base::kernels_of<dunnock::cpu::LowRankKernels, dunnock::simd::isa>() {
  static constexpr cpu::LowRankKernels table = {cpu::add};
  return table;
}
