#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "dunnock/scheduler.h"
#include "serving/prefix_cache.h"
#include "tasks/task.h"

namespace dunnock::serving {

/// Decides which requests go into each batch, how many prompt tokens each gets, and which gives up its KV.
///
/// Requests stand in one queue. Those at the front run, and each goes to the back after a time slice. When memory is
/// short, those at the back give theirs up, so the first always gets on. Safe from any thread.
class Batcher {
 public:
  /// A request as the batcher sees it.
  class Request {
   public:
    /// `on_admission` is called just before the request's first step.
    Request(tasks::Task& task, std::function<void()> on_admission)
        : task(&task), on_admission_(std::move(on_admission)) {}

    tasks::Task* task;  ///< Its reader may replace it during a poll.

   private:
    friend Batcher;
    enum class State { idle, polling, ready, stepping };

    std::function<void()> on_admission_;
    State state_ = State::idle;
    std::exception_ptr error_;
    std::thread::id reader_;
    bool decoding_ = false;
    bool holds_kv_ = false;
    bool evicted_ = false;         ///< It waits for memory.
    std::size_t steps_left_ = 0;   ///< Of its time slice.
    std::size_t lost_tokens_ = 0;  ///< To compute again, which does not count against the slice.
    std::size_t last_run_ = 0;     ///< The last step that it was in.
    std::size_t last_ready_ = 0;   ///< The last step that it could have been in.
  };

  /// Polls the request's task. It is told whether the task may speculate.
  using Poll = std::function<std::optional<Piece>(bool may_speculate)>;

  Batcher(const tasks::Runtime& runtime, PrefixCache& cache, const SchedulerOptions& options)
      : runtime_(runtime), cache_(cache), options_(options) {}

  const tasks::Runtime& runtime() const { return runtime_; }

  void add(Request& request);

  /// Waits for any step that it is in, and leaves its task to the caller for good.
  void withdraw(Request& request);

  /// Once it is withdrawn and its KV is free. Until then, a request that lacks memory waits instead of failing.
  void remove(Request& request);

  /// Calls `poll`, unless the request is waiting for a step. Throws the error of its last step. A request whose task
  /// is done, or whose `poll` throws, is withdrawn.
  std::optional<Piece> poll(Request& request, const Poll& poll);

  /// Returns false if no request could go on.
  bool step();

  /// Runs a step, or waits for that of another thread. The request need not get into it.
  void step_for(Request& request);

  /// Fills in all but the cache's entries.
  SchedulerStats stats() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  using Requests = std::vector<Request*>;
  enum class Outcome { ran, put_off, nothing };

  Outcome step(Lock& lock);
  void wait_for_other_threads(Lock& lock);
  Requests choose();
  Outcome run(Requests chosen, Lock& lock);
  void forward(const Requests& chosen, std::size_t budget, Lock& lock);
  void charge(Request& request, std::size_t tokens);
  bool economize(const Requests& chosen);
  Request* victim(const Requests& chosen) const;
  void evict(Request& request);
  void move_to_back(Request& request);
  bool stalled(const Request& request) const;

  const tasks::Runtime& runtime_;
  PrefixCache& cache_;
  const SchedulerOptions options_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Request*> queue_;
  bool stepping_ = false;
  std::size_t steps_ = 0;
  std::size_t releases_ = 0;       ///< How many requests have left and freed their KV.
  Clock::time_point readers_due_;  ///< Until when the readers of the last step are worth waiting for.
  SchedulerStats totals_;
};

}  // namespace dunnock::serving
