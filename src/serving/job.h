#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <optional>
#include <span>

#include "dunnock/scheduler.h"
#include "serving/places.h"
#include "serving/prefix_cache.h"
#include "tasks/runtime.h"

namespace dunnock::serving {

/// What the requests of one scheduler share.
struct Floor {
  Floor(const tasks::Runtime& model_runtime, const SchedulerOptions& options)
      : runtime(model_runtime),
        shared_chunk(options.shared_chunk),
        cache(*runtime.executor, options.cache_entries, options.cache_bytes),
        places(options.parallel) {}

  const tasks::Runtime& runtime;
  const std::size_t shared_chunk;
  PrefixCache cache;
  Places places;
  std::atomic<std::size_t> reading = 0;  ///< Jobs that prefill or score.
  std::atomic<std::size_t> decoding = 0;
  std::atomic<std::size_t> computed_tokens = 0;
};

/// Ends a job that has to free its memory for older ones. Its request then starts again.
struct GiveWay : std::exception {};

/// One attempt at a request, which holds a place for as long as it lives. It stands between the tasks and the model's
/// queue, where it sizes their chunks and finds them memory.
class Job final : public Executor {
 public:
  /// Waits for a place.
  Job(Floor& floor, Places::Ticket ticket, const tasks::Cancelled& cancelled);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() override;

  /// The model's, with this job as its executor.
  const tasks::Runtime& runtime() const { return runtime_; }

  /// Computes all but the last token of `prompt`, from the cache as far as that goes. With `top`, it scores them too.
  Prefix read(std::span<const Token> prompt, std::optional<std::size_t> top);

  /// Of the prompt that was read.
  std::size_t cached_tokens() const { return cached_tokens_; }

  void start_decoding();
  bool alone() const { return floor_.reading + floor_.decoding == 1; }

  const ExecutorInfo& info() const override { return floor_.runtime.executor->info(); }
  std::unique_ptr<Sequence> new_sequence() override { return floor_.runtime.executor->new_sequence(); }
  std::size_t state_bytes() const override { return floor_.runtime.executor->state_bytes(); }
  void forward(std::span<Run> batch) override;

 private:
  std::size_t fair_chunk() const;
  bool catch_up_scoring(Prefix& prefix);
  bool find_memory(std::size_t departures);

  Floor& floor_;
  Places::Ticket ticket_;
  const tasks::Cancelled& cancelled_;
  tasks::Runtime runtime_;
  std::size_t cached_tokens_ = 0;
  std::size_t before_parting_ = 0;
  bool decoding_ = false;
  bool giving_way_ = false;
};

}  // namespace dunnock::serving
