#include "tasks/benchmark.h"

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "tasks/decode.h"
#include "tasks/prefill.h"

namespace dunnock::tasks {
namespace {

constexpr std::size_t most_benchmark_sequences = 1024;

class Benchmark {
 public:
  Benchmark(const Runtime& runtime, const BenchmarkOptions& options)
      : runtime_(runtime), cancelled_(when_set(options.cancel)), start_{{}, runtime.new_sequence()} {
    // The last token drawn is never computed, so it needs no place in the context.
    ++runtime_.context_limit;
    append_arbitrary(start_, options.depth + 1, 0);
    Prefill prefill(runtime_, {std::move(start_)}, cancelled_);
    run(runtime_, {&prefill});
    start_ = std::move(prefill.prompt().context);
  }

  /// The seconds for `sequences` to compute `given` tokens each, in the same batches, and to draw `drawn` tokens.
  /// Drawing the first takes no step of its own.
  double time(std::size_t sequences, std::size_t given, std::size_t drawn) const {
    const DecodeOptions options = {.max_tokens = drawn,
                                   .seed = 0,
                                   .ignore_stops = true,
                                   .temperature = 0.0F,
                                   .logprobs = false,
                                   .speculate = Speculation::off};
    std::deque<Decode> decodes;
    std::vector<Task*> tasks;
    for (std::size_t i = 0; i < sequences; ++i) {
      Context context = start_.fork();
      context.tokens.pop_back();
      append_arbitrary(context, given, i);
      decodes.emplace_back(runtime_, context.tokens, options, cancelled_).start(context);
      tasks.push_back(&decodes.back());
    }
    const Stopwatch watch;
    run(runtime_, tasks);
    if (cancelled_()) fail(ErrorKind::cancelled, "the benchmark was cancelled");
    return watch.seconds();
  }

 private:
  void append_arbitrary(Context& context, std::size_t count, std::size_t salt) const {
    for (std::size_t i = 0; i < count; ++i) {
      context.tokens.push_back(
          static_cast<Token>((context.size() * 7919 + salt * 104729) % runtime_.vocabulary_size()));
    }
  }

  Runtime runtime_;
  Cancelled cancelled_;
  Context start_;
};

void check(const Runtime& runtime, const BenchmarkOptions& options) {
  if (options.repeat == 0) fail(ErrorKind::invalid_argument, "a benchmark needs at least one repeat");
  if (options.batch < 1 || options.batch > most_benchmark_sequences) {
    fail(ErrorKind::invalid_argument, "a benchmark's batch must be from 1 to {}, not {}", most_benchmark_sequences,
         options.batch);
  }
  const std::size_t tokens = std::max(options.prefill, options.decode);
  if (options.depth > runtime.context_limit || tokens > runtime.context_limit - options.depth) {
    fail(ErrorKind::context_overflow, "{} tokens at a depth of {} pass the context limit of {}{}", tokens,
         options.depth, runtime.context_limit, runtime.context_advice);
  }
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

BenchmarkResult benchmark(const Runtime& runtime, const BenchmarkOptions& options) {
  check(runtime, options);
  Runtime plain = runtime;
  plain.defaults = {};
  const Benchmark benchmark(plain, options);
  const auto tokens_per_s = [&](std::size_t sequences, std::size_t given, std::size_t drawn) {
    if (given == 0 || drawn == 0) return 0.0;
    benchmark.time(sequences, 1, 1);  // Wakes the threads and touches the weights.
    // Those that are read late are kept from their second use.
    for (int use = 0; use < 2 && runtime.executor->info().reads_late; ++use) benchmark.time(sequences, given, drawn);
    const auto tokens = static_cast<double>(sequences * (given + drawn - 1));
    std::vector<double> rates(options.repeat);
    for (double& rate : rates) rate = tokens / benchmark.time(sequences, given, drawn);
    return median(rates);
  };
  return {tokens_per_s(1, options.prefill, 1), tokens_per_s(options.batch, 1, options.decode)};
}

}  // namespace dunnock::tasks
