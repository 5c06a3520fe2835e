// Uses: dunnock_cpu
// Times the CPU executor alone on random weights, which makes it quick to build and easy to profile.
//   cpu_benchmark 135m|1b TYPE THREADS WORK...
// where WORK is prefill:TOKENS, decode:DEPTH, batch:SEQUENCES or limits.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>

#include "backends/cpu/cpu.h"
#include "dunnock/limits.h"
#include "support/random_model.h"

namespace dunnock {
namespace {

using formats::TensorType;

TensorType type_named(std::string_view name) {
  if (const auto type = formats::tensor_type_named(name)) return *type;
  throw std::invalid_argument(fmt::format("there is no type {}", name));
}

/// Every row is the same few small values, which keeps activations finite and costs nothing to make.
formats::Matrix flat_matrix(TensorType type, std::size_t rows, std::size_t columns) {
  std::byte fill = formats::type_info(type).block_values > 1 ? std::byte{0x04} : std::byte{0x34};
  if (type == TensorType::mxfp4) fill = std::byte{0x71};
  if (type == TensorType::iq1_m) fill = std::byte{0x11};
  formats::Matrix matrix =
      test::matrix_of(type, rows, columns, std::vector(formats::stored_bytes(type, columns), fill));
  matrix.stride = 0;
  return matrix;
}

models::Description describe(bool large, TensorType type) {
  const std::size_t width = large ? 2048 : 576;
  const std::size_t hidden = large ? 8192 : 1536;
  const std::size_t kv_heads = large ? 8 : 3;
  if (width % formats::type_info(type).block_values != 0) throw std::invalid_argument("the type needs wider rows");
  models::Description model = test::random_model(
      {.vocabulary = 1, .width = width, .hidden = 1, .layers = 1, .heads = 1, .kv_heads = 1, .head_width = 64});
  model.embedding = flat_matrix(type, large ? 128256 : 49152, width);
  models::Layer layer = model.layers[0];
  auto& attention = std::get<models::Attention>(layer.mixer);
  attention.heads = width / 64;
  attention.kv_heads = kv_heads;
  attention.query.weight = attention.output.weight = flat_matrix(type, width, width);
  attention.key.weight = attention.value.weight = flat_matrix(type, 64 * kv_heads, width);
  layer.feed_forward.up.weight = flat_matrix(type, hidden, width);
  layer.feed_forward.gate = layer.feed_forward.up;
  layer.feed_forward.down.weight = flat_matrix(type, width, hidden);
  model.layers.assign(large ? 16 : 30, layer);
  return model;
}

/// Appends `count` tokens to each sequence in one batch, and asks for the logits after the last.
double seconds_to_append(Executor& executor, std::span<const std::unique_ptr<Sequence>> sequences, std::size_t count) {
  const std::vector<Token> tokens(count, 1);
  std::vector<Query> queries(sequences.size(), {.index = count - 1, .logits = true});
  std::vector<Run> batch;
  for (const auto& sequence : sequences) batch.push_back({sequence.get(), tokens, {&queries[batch.size()], 1}});
  const auto start = std::chrono::steady_clock::now();
  executor.forward(batch);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void measure(Executor& executor, const std::string& work) {
  const std::size_t number = std::stoul(work.substr(work.find(':') + 1));
  const bool prefill = work.starts_with("prefill");
  std::vector<std::unique_ptr<Sequence>> sequences(work.starts_with("batch") ? number : 1);
  for (auto& sequence : sequences) sequence = executor.new_sequence();
  if (work.starts_with("decode") && number > 0) seconds_to_append(executor, sequences, number);
  std::vector<double> seconds(prefill ? 3 : 33);
  for (double& step : seconds) {
    if (prefill) sequences[0]->truncate(0);
    step = seconds_to_append(executor, sequences, prefill ? number : 1);
  }
  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2];
  fmt::print("{:12} {:8.1f} tokens/s {:6.1f} GB/s of weights\n", work,
             static_cast<double>(prefill ? number : sequences.size()) / median,
             static_cast<double>(executor.info().weight_bytes) / median / 1e9);
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 4) throw std::invalid_argument("usage: cpu_benchmark 135m|1b TYPE THREADS WORK...");
  const std::size_t threads = std::stoul(arguments[2]);
  const auto executor = cpu::make_executor(describe(arguments[0] == "1b", type_named(arguments[1])), {threads});
  for (const std::string& work : std::span(arguments).subspan(3)) {
    if (work == "limits") {
      const Limits limits = measure_limits(threads);
      fmt::print("limits: {:.1f} GB/s, {:.0f} GOP/s\n", limits.read_bytes_per_s / 1e9, limits.int8_ops_per_s / 1e9);
    } else {
      measure(*executor, work);
    }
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
