#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "dunnock/executor.h"

namespace dunnock::session {

/// Lets any number of threads call one executor, and merges the runs that wait into one batch.
///
/// It has no thread of its own. A caller that finds the executor free leads: it runs the batch for all who wait. So a
/// lone caller pays for no hand-off, and serves as one of the executor's workers.
class Queue final : public Executor {
 public:
  explicit Queue(std::shared_ptr<Executor> executor) : executor_(std::move(executor)) {}

  const ExecutorInfo& info() const override { return executor_->info(); }
  std::unique_ptr<Sequence> new_sequence() override { return executor_->new_sequence(); }
  std::size_t state_bytes() const override { return executor_->state_bytes(); }

  /// Safe from any thread. It throws only what these runs would throw alone.
  void forward(std::span<Run> batch) override;

  /// Calls `work` between two batches, perhaps on another caller's thread, and throws what it throws.
  void run_exclusively(const std::function<void()>& work);

 private:
  using Clock = std::chrono::steady_clock;

  struct Request {
    std::span<Run> runs = {};
    const std::function<void()>* work = nullptr;  ///< In place of the runs.
    std::exception_ptr error = nullptr;
    bool done = false;
  };

  void serve(Request request);
  void lead(std::unique_lock<std::mutex>& lock);
  bool run_together(std::span<Request* const> requests) noexcept;
  void run_alone(Request& request) noexcept;

  std::shared_ptr<Executor> executor_;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::condition_variable finished_;
  std::vector<Request*> waiting_;
  bool has_leader_ = false;
  std::size_t expected_ = 0;       ///< The callers that the last batch served or kept waiting.
  Clock::time_point expected_by_;  ///< How long they are worth waiting for.
};

}  // namespace dunnock::session
