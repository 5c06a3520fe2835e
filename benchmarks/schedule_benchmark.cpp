// Uses: dunnock_cpu
// Simulates the CPU executor on more cores than this machine has.
//   schedule_benchmark 135m|1b TYPE CORES [EFFICIENCY_CORES]
//
// The executor cuts its work for so many threads, and one thread runs and times each task. The medians of several such
// runs are then replayed, with the pool's own rules for claiming and stealing. What lies between jobs counts in full.
// Left out are the limit of a shared memory, the time to fetch activations from another core, and interrupts.

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>

#include "backends/cpu/cpu.h"
#include "backends/cpu/machine.h"
#include "flat_model.h"
#include "timing.h"

namespace dunnock {
namespace {

constexpr double efficiency_core_slowdown = 2;
constexpr std::size_t lines_in_flight = 8;  // Fewer than any core of the last ten years has.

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

/// One batch's work, in order.
struct Recording {
  std::vector<base::Deal> jobs;
  std::vector<double> task_seconds;
  double serial_seconds = 0;
};

/// Appends `tokens` to a sequence of `depth`.
Recording record(Executor& executor, const std::unique_ptr<Sequence>& sequence, std::size_t depth, std::size_t tokens) {
  Recording recording;
  cpu::machine_of(executor).pool.divert([&](const base::ThreadPool::Job& job) {
    recording.serial_seconds -= seconds_of([&] {
      recording.jobs.push_back(job.deal);
      for (std::size_t task = 0; task < job.deal.count; ++task) {
        recording.task_seconds.push_back(seconds_of([&] { job.call(job.work, task, 0); }));
      }
    });
  });
  sequence->truncate(depth);
  const double all = seconds_to_append(executor, {&sequence, 1}, tokens);
  recording.serial_seconds += all;
  cpu::machine_of(executor).pool.divert({});
  return recording;
}

/// They are all of the same jobs.
Recording medians(const std::vector<Recording>& recordings) {
  const auto median_of = [&](const auto& part) {
    std::vector<double> values(recordings.size());
    std::ranges::transform(recordings, values.begin(), part);
    return median(values);
  };
  Recording result = recordings[0];
  result.serial_seconds = median_of([](const Recording& one) { return one.serial_seconds; });
  for (std::size_t i = 0; i < result.task_seconds.size(); ++i) {
    result.task_seconds[i] = median_of([&](const Recording& one) { return one.task_seconds.at(i); });
  }
  return result;
}

struct Processor {
  std::size_t fast_cores;
  std::size_t efficiency_cores;
  double transfer;  ///< The seconds that a cache line takes from one core to another.

  std::size_t cores() const { return fast_cores + efficiency_cores; }
  double power() const {
    return static_cast<double>(fast_cores) + static_cast<double>(efficiency_cores) / efficiency_core_slowdown;
  }

  /// The time to get cache lines that do not depend on each other.
  double fetch(std::size_t lines) const {
    return static_cast<double>(base::divide_up(lines, lines_in_flight)) * transfer;
  }

  double replay(const base::Deal& deal, const double* task_seconds) const {
    base::TaskRanges ranges(cores());
    ranges.fill(deal);
    // The caller writes the ranges, and then the signal, the range and the job travel to each core.
    std::vector<double> clocks(deal.threads, fetch(deal.threads) + 3 * transfer);
    for (std::size_t left = deal.count; left > 0; --left) {
      const auto core = static_cast<std::size_t>(std::ranges::min_element(clocks) - clocks.begin());
      std::optional<base::TaskRanges::Claim> claim = ranges.take(core);
      if (!claim) claim = ranges.steal(core);
      const auto [owner, index] = claim.value();
      if (owner != core) clocks[core] += fetch((owner + deal.threads - core) % deal.threads) + transfer;
      clocks[core] += task_seconds[deal.task(owner, index)] * (core < fast_cores ? 1 : efficiency_core_slowdown);
    }
    // The caller looks through the ranges for more, and then reads the tallies.
    return std::ranges::max(clocks) + 2 * fetch(deal.threads);
  }

  double replay(const Recording& recording) const {
    double seconds = recording.serial_seconds;
    const double* task_seconds = recording.task_seconds.data();
    for (const base::Deal& deal : recording.jobs) {
      seconds += replay(deal, task_seconds);
      task_seconds += deal.count;
    }
    return seconds;
  }
};

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3)
    throw std::invalid_argument("usage: schedule_benchmark 135m|1b TYPE CORES [EFFICIENCY_CORES]");
  const models::Description model = describe(arguments[0] == "1b", type_named(arguments[1]));
  const double barrier = barrier_seconds();
  fmt::print("A barrier of two threads takes {:.2f} us\n", barrier * 1e6);
  // In that barrier, about four cache lines pass one after the other.
  const Processor processor = {std::stoul(arguments[2]), arguments.size() > 3 ? std::stoul(arguments[3]) : 0,
                               barrier / 4};

  const auto alone = cpu::make_executor(model, {.threads = 1});
  const auto shared = cpu::make_executor(model, {.threads = processor.cores()});
  const std::unique_ptr<Sequence> lone_sequence = alone->new_sequence();
  const std::unique_ptr<Sequence> sequence = shared->new_sequence();
  const auto report = [&](std::string_view work, std::size_t depth, std::size_t tokens, std::size_t rounds) {
    std::vector<Recording> recordings;
    std::vector<double> lone_seconds;
    while (recordings.size() < rounds) {
      recordings.push_back(record(*shared, sequence, depth, tokens));
      lone_seconds.push_back(record(*alone, lone_sequence, depth, tokens).serial_seconds);
    }
    const double speedup = median(lone_seconds) / processor.replay(medians(recordings));
    fmt::print("{:20} simulated: {:4.1f} times one core, {:.0f}% efficiency\n", work, speedup,
               100 * speedup / processor.power());
  };
  report("prefill 256", 0, 256, 3);
  // The tuner has to settle. It sees only real time, so its size of task is then set back to the usual one.
  for (int token = 0; token < 10; ++token) {
    record(*shared, sequence, 256, 1);
    record(*alone, lone_sequence, 256, 1);
  }
  cpu::machine_of(*shared).streaming.task_bytes = cpu::usual_streaming.task_bytes;
  report("decode at depth 256", 256, 1, 33);
}

}  // namespace
}  // namespace dunnock

int main(int count, char** arguments) { return dunnock::run_benchmark(dunnock::run, count, arguments); }
