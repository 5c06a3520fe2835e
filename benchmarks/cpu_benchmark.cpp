// Uses: dunnock_cpu
// Times the CPU executor alone on random weights, which makes it quick to build and easy to profile.
//   cpu_benchmark 135m|1b TYPE THREADS WORK...
// where WORK is prefill:TOKENS, deep:DEPTH (a prefill there), decode:DEPTH, batch:SEQUENCES or limits. With q8_kv among
// them, the KV cache has 8 bits.

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "backends/cpu/cpu.h"
#include "dunnock/limits.h"
#include "flat_model.h"
#include "timing.h"

namespace dunnock {
namespace {

void measure(Executor& executor, const std::string& work) {
  const std::size_t number = std::stoul(work.substr(work.find(':') + 1));
  const bool deep = work.starts_with("deep");
  const bool prefill = deep || work.starts_with("prefill");
  const std::size_t depth = deep || work.starts_with("decode") ? number : 0;
  const std::size_t tokens = deep ? 512 : prefill ? number : 1;
  std::vector<std::unique_ptr<Sequence>> sequences(work.starts_with("batch") ? number : 1);
  for (auto& sequence : sequences) sequence = executor.new_sequence();
  if (depth > 0) seconds_to_append(executor, sequences, depth);
  std::vector<double> seconds(prefill ? 3 : 65);
  for (double& step : seconds) {
    if (prefill) sequences[0]->truncate(depth);
    step = seconds_to_append(executor, sequences, tokens);
  }
  const double time = median(seconds);
  fmt::print("{:12} {:8.1f} tokens/s {:6.1f} GB/s of weights\n", work,
             static_cast<double>(tokens * sequences.size()) / time,
             static_cast<double>(executor.info().weight_bytes) / time / 1e9);
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 4) throw std::invalid_argument("usage: cpu_benchmark 135m|1b TYPE THREADS WORK...");
  const std::size_t threads = std::stoul(arguments[2]);
  const auto executor =
      cpu::make_executor(describe(arguments[0] == "1b", type_named(arguments[1])),
                         {.threads = threads, .quantize_kv = std::ranges::count(arguments, "q8_kv") != 0});
  for (const std::string& work : std::span(arguments).subspan(3)) {
    if (work == "limits") {
      const Limits limits = measure_limits(threads);
      fmt::print("limits: {:.1f} GB/s, {:.0f} GOP/s, {:.0f} in 4 bits\n", limits.read_bytes_per_s / 1e9,
                 limits.int8_ops_per_s / 1e9, limits.int4_ops_per_s / 1e9);
    } else if (work != "q8_kv") {
      measure(*executor, work);
    }
  }
}

}  // namespace
}  // namespace dunnock

int main(int count, char** arguments) { return dunnock::run_benchmark(dunnock::run, count, arguments); }
