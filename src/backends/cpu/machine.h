#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "backends/cpu/byte_pages.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/low_rank_kernels.h"
#include "backends/cpu/streaming.h"
#include "backends/shared/kv_cache.h"
#include "base/isa.h"
#include "base/memory.h"
#include "base/os/topology.h"
#include "base/thread_pool.h"
#include "models/description.h"

namespace dunnock::cpu {

using backends::Slot;

/// The threads and the kernel set that do the work.
class Machine {
 public:
  Machine(std::size_t threads, base::Isa isa, std::size_t reserves = 0)
      : pool(threads, reserves),
        products(base::kernels<ProductKernels>(isa)),
        rows(base::kernels<RowKernels>(isa)),
        attention(base::kernels<AttentionKernels>(isa)),
        byte_attention(base::kernels<ByteAttentionKernels>(isa)),
        recurrent(base::kernels<RecurrentKernels>(isa)),
        low_rank(base::kernels<LowRankKernels>(isa)),
        scratch_(pool.capacity()) {}

  /// A thread's own working space, until it asks again.
  float* scratch(std::size_t thread, std::size_t floats) { return scratch_[thread].reserve(floats); }

  /// Calls `work(token, thread)` for light work on each token. A few are not worth sharing out.
  template <class Work>
  void each_token(std::size_t count, const Work& work) {
    const std::size_t share = std::clamp<std::size_t>(count / (4 * pool.size()), 4, 16);
    pool.run(base::divide_up(count, share), [&](std::size_t task, std::size_t thread) {
      for (std::size_t token = task * share; token < std::min(count, (task + 1) * share); ++token) work(token, thread);
    });
  }

  base::ThreadPool pool;
  const ProductKernels& products;
  const RowKernels& rows;
  const AttentionKernels& attention;
  const ByteAttentionKernels& byte_attention;
  const RecurrentKernels& recurrent;
  const LowRankKernels& low_rank;
  const std::size_t core_cache_bytes = base::core_cache_bytes();  ///< 0 if unknown.
  Streaming streaming = usual_streaming;                          ///< For products of a few tokens.

 private:
  std::vector<base::Scratch<float>> scratch_;
};

/// The threads and kernels of an executor that `make_executor` made.
Machine& machine_of(Executor& executor);

inline bool normalize(const RowKernels& kernels, const models::Norm& norm, const float* x, float* result) {
  return kernels.normalize(x, norm.weight.size(), norm.kind == models::Norm::Kind::layer, norm.epsilon,
                           norm.weight.data(), norm.bias.empty() ? nullptr : norm.bias.data(), result);
}

}  // namespace dunnock::cpu
