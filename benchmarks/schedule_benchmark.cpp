// Uses: dunnock_cpu
// Simulates the CPU executor on more cores than this machine has.
//   schedule_benchmark 135m|1b TYPE CORES [EFFICIENCY_CORES]
//
// The executor cuts its work for so many threads. One thread runs each task and times it, and the time goes on the
// clock of the simulated core that would have claimed the task. What lies between jobs counts in full. A shared
// memory's limit is left out, and so is the time to fetch activations from another core's cache.

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <string>

#include "backends/cpu/cpu.h"
#include "backends/cpu/machine.h"
#include "flat_model.h"

namespace dunnock {
namespace {

constexpr double efficiency_core_slowdown = 2;
constexpr std::size_t lines_in_flight = 8;  // Fewer than any core of the last ten years has.

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// The time of a job that needs two real threads and does nothing.
double barrier_seconds() {
  constexpr int jobs = 1000;
  base::ThreadPool pool(2);
  std::vector<double> times(21);
  for (double& time : times) {
    time = seconds_of([&] {
      for (int job = 0; job < jobs; ++job) {
        std::atomic<int> begun = 0;
        pool.run(2, [&](std::size_t /*task*/, std::size_t /*thread*/) {
          for (++begun; begun < 2;) {
          }
        });
      }
    });
  }
  return median(times) / jobs;
}

class Simulation {
 public:
  /// A barrier of two threads passes about four cache lines from core to core, one after the other.
  Simulation(std::size_t cores, std::size_t fast_cores, double barrier)
      : ranges_(cores), fast_cores_(fast_cores), transfer_(barrier / 4) {}

  /// How much less time the jobs so far would have taken than they did.
  double saved = 0;

  void run(const base::ThreadPool::Job& job) {
    double simulated = 0;
    saved += seconds_of([&] { simulated = replay(job); });
    saved -= simulated;
  }

 private:
  /// The time to get cache lines that do not depend on each other.
  double fetch(std::size_t lines) const {
    return static_cast<double>(base::divide_up(lines, lines_in_flight)) * transfer_;
  }

  double replay(const base::ThreadPool::Job& job) {
    ranges_.fill(job.deal);
    // The caller writes the ranges, and then the signal, the range and the job travel to each core.
    std::vector<double> clocks(job.deal.threads, fetch(job.deal.threads) + 3 * transfer_);
    for (std::size_t left = job.deal.count; left > 0; --left) {
      const auto core = static_cast<std::size_t>(std::ranges::min_element(clocks) - clocks.begin());
      std::optional<base::TaskRanges::Claim> claim = ranges_.take(core);
      if (!claim) {
        claim = ranges_.steal(core);
        clocks[core] += fetch((claim->owner + clocks.size() - core) % clocks.size()) + transfer_;
      }
      const double seconds = seconds_of([&] { job.call(job.work, job.deal.task(claim->owner, claim->index), core); });
      clocks[core] += seconds * (core < fast_cores_ ? 1 : efficiency_core_slowdown);
    }
    // The caller looks through the ranges for more, and then reads the tallies.
    return std::ranges::max(clocks) + 2 * fetch(clocks.size());
  }

  base::TaskRanges ranges_;
  std::size_t fast_cores_;
  double transfer_;
};

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3)
    throw std::invalid_argument("usage: schedule_benchmark 135m|1b TYPE CORES [EFFICIENCY_CORES]");
  const models::Description model = describe(arguments[0] == "1b", type_named(arguments[1]));
  const std::size_t fast_cores = std::stoul(arguments[2]);
  const std::size_t cores = fast_cores + (arguments.size() > 3 ? std::stoul(arguments[3]) : 0);
  const double barrier = barrier_seconds();
  fmt::print("A barrier of two threads takes {:.2f} us\n", barrier * 1e6);

  const auto alone = cpu::make_executor(model, {.threads = 1});
  const auto shared = cpu::make_executor(model, {.threads = cores});
  Simulation simulation(cores, fast_cores, barrier);
  cpu::machine_of(*shared).pool.divert([&](const base::ThreadPool::Job& job) { simulation.run(job); });
  const std::unique_ptr<Sequence> sequences[] = {alone->new_sequence(), shared->new_sequence()};
  for (const std::size_t tokens : {256, 1}) {
    std::vector<double> speedups(tokens > 1 ? 3 : 33);
    for (double& speedup : speedups) {
      for (const auto& sequence : sequences) sequence->truncate(tokens > 1 ? 0 : 256);
      simulation.saved = 0;
      const double real = seconds_to_append(*shared, {&sequences[1], 1}, tokens);
      speedup = seconds_to_append(*alone, {&sequences[0], 1}, tokens) / (real - simulation.saved);
    }
    const double ideal =
        static_cast<double>(fast_cores) + static_cast<double>(cores - fast_cores) / efficiency_core_slowdown;
    fmt::print("{:20} simulated: {:4.1f} times one core, {:.0f}% efficiency\n",
               tokens > 1 ? "prefill 256" : "decode at depth 256", median(speedups), 100 * median(speedups) / ideal);
  }
}

}  // namespace
}  // namespace dunnock

int main(int count, char** arguments) {
  try {
    dunnock::run({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
