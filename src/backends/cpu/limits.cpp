#include "dunnock/limits.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/streaming.h"
#include "base/isa.h"
#include "base/memory.h"
#include "base/os/cores.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"

namespace dunnock {
namespace {

/// The median rate of five rounds, in each of which `work(task)` returns how much it did.
template <class Work>
double median_rate(base::ThreadPool& pool, std::size_t tasks, const Work& work) {
  std::vector<double> amounts(tasks);
  std::vector<double> rates;
  for (int round = 0; round < 5; ++round) {
    const base::Stopwatch watch;
    pool.run(tasks, [&](std::size_t task, std::size_t /*thread*/) { amounts[task] = work(task); });
    rates.push_back(std::accumulate(amounts.begin(), amounts.end(), 0.0) / watch.seconds());
  }
  std::sort(rates.begin(), rates.end());
  return rates[rates.size() / 2];
}

}  // namespace

Limits measure_limits(std::size_t threads) {
  const auto& kernels = base::kernels<cpu::LimitKernels>(base::selected_isa());
  base::ThreadPool pool(threads != 0 ? threads : base::usable_cores());
  constexpr std::size_t share = std::size_t{4} << 20;
  constexpr std::size_t shares = 128;
  const base::Memory memory(shares * share, base::Memory::Pages::huge);
  pool.run(shares,
           [&](std::size_t task, std::size_t /*thread*/) { std::memset(memory.data() + task * share, 1, share); });

  Limits limits;
  for (const std::size_t streams : {1, 2, 4, 6, 8}) {
    for (const std::size_t look_ahead : {std::size_t{0}, cpu::usual_streaming.look_ahead}) {
      const double rate = median_rate(pool, shares, [&](std::size_t task) {
        kernels.exercise_memory(memory.data() + task * share, share, streams, look_ahead);
        return static_cast<double>(share);
      });
      limits.read_bytes_per_s = std::max(limits.read_bytes_per_s, rate);
    }
  }
  limits.int8_ops_per_s =
      median_rate(pool, 32 * pool.size(), [&](std::size_t /*task*/) { return kernels.exercise_int8(100000); });
  limits.int4_ops_per_s =
      median_rate(pool, 32 * pool.size(), [&](std::size_t /*task*/) { return kernels.exercise_int4(100000); });
  return limits;
}

}  // namespace dunnock
