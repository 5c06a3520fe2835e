#include <fmt/core.h>

#include <string>
#include <vector>

#include "base/json_writer.h"
#include "base/os/memory.h"
#include "commands.h"
#include "dunnock/limits.h"
#include "inputs.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

void print_limits(const BenchCommand& command) {
  const auto limits = measure_limits(command.model.load.threads);
  if (command.json) {
    base::JsonWriter out;
    out.begin_object().field("read_bytes_per_s", limits.read_bytes_per_s);
    out.field("int8_ops_per_s", limits.int8_ops_per_s);
    print_line(out.field("int4_ops_per_s", limits.int4_ops_per_s).end_object().text());
  } else {
    print_table("<<", {{"memory read", fmt::format("{:.1f} GB/s", limits.read_bytes_per_s / 1e9)},
                       {"int8 peak", fmt::format("{:.0f} GOP/s", limits.int8_ops_per_s / 1e9)},
                       {"4-bit peak", fmt::format("{:.0f} GOP/s", limits.int4_ops_per_s / 1e9)}});
  }
}

void print_json(const BenchmarkResult& result, const ExecutorInfo& info) {
  base::JsonWriter out;
  out.begin_object().field("prefill_tokens_per_s", result.prefill_tokens_per_s);
  out.field("decode_tokens_per_s", result.decode_tokens_per_s).field("weight_bytes", info.weight_bytes);
  out.field("peak_rss_bytes", base::peak_resident_memory()).field("isa", info.isa).field("threads", info.threads);
  print_line(out.end_object().text());
}

void print_report(const BenchmarkOptions& options, const BenchmarkResult& result, const ExecutorInfo& info) {
  const std::string depth = options.depth > 0 ? fmt::format(" at depth {}", options.depth) : "";
  std::vector<std::vector<std::string>> rows;
  if (options.prefill > 0) {
    rows.push_back({fmt::format("prefill {}{}", options.prefill, depth),
                    fmt::format("{:.1f} tokens/s", result.prefill_tokens_per_s)});
  }
  if (options.decode > 0) {
    // A step reads the weights once, however many sequences it serves.
    const double steps_per_s = result.decode_tokens_per_s / static_cast<double>(options.batch);
    const std::string batch = options.batch > 1 ? fmt::format("{} x ", options.batch) : "";
    rows.push_back({fmt::format("decode {}{}{}", batch, options.decode, depth),
                    fmt::format("{:.1f} tokens/s, {:.1f} GB/s of weights", result.decode_tokens_per_s,
                                steps_per_s * static_cast<double>(info.weight_bytes) / 1e9)});
  }
  const std::string of_all =
      info.all_weight_bytes > info.weight_bytes ? " for each token, of " + format_bytes(info.all_weight_bytes) : "";
  rows.push_back({"weights", format_bytes(info.weight_bytes) + of_all});
  rows.push_back({"peak memory", format_bytes(base::peak_resident_memory())});
  rows.push_back({"kernels", info.isa});
  rows.push_back({"threads", std::to_string(info.threads)});
  print_table("<<", rows);
}

}  // namespace

void execute(const BenchCommand& command) {
  if (command.limits) {
    print_limits(command);
    return;
  }
  ModelFlags flags = command.model;
  flags.load.tokenizer = false;
  const Model model = load_model(flags);
  const BenchmarkResult result = model.benchmark(command.options);
  if (command.json) {
    print_json(result, model.info());
  } else {
    print_report(command.options, result, model.info());
  }
}

}  // namespace dunnock::cli
