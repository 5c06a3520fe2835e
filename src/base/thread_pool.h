#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/task_ranges.h"

namespace dunnock::base {

/// Threads that share out the tasks of one job at a time, the caller among them.
///
/// A job waits for its tasks and never for a thread, so a thread without a core holds up only what it has begun.
/// Between jobs the threads spin for a moment, and then sleep.
class ThreadPool {
 public:
  static constexpr std::size_t max_threads = 1024;

  struct Job {
    Deal deal = {};
    const void* work = nullptr;
    void (*call)(const void* work, std::size_t task, std::size_t thread) = nullptr;
  };

  /// `reserves` are further threads, which sleep unless `use_reserves` calls them up.
  explicit ThreadPool(std::size_t threads, std::size_t reserves = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// How many threads the next job is dealt to.
  std::size_t size() const { return size_; }

  /// Every thread's number is below this.
  std::size_t capacity() const { return workers_.size() + 1; }

  void use_reserves(bool use) { size_ = use ? capacity() : regulars_; }

  /// Calls `work(task, thread)` for each task below `count`, and rethrows the first exception once all have ended.
  /// Calls must not overlap or nest.
  template <class Work>
  void run(std::size_t count, const Work& work, Deal::Order order = Deal::Order::stretches) {
    if (count <= 1 || size_ == 1) {
      for (std::size_t task = 0; task < count; ++task) work(task, std::size_t{0});
      return;
    }
    share({{count, std::min(count, size_), order}, &work, [](const void* erased, std::size_t task, std::size_t thread) {
             (*static_cast<const Work*>(erased))(task, thread);
           }});
  }

  /// Has `runner` do each job in place of the threads. A simulation of more cores than there are needs this.
  void divert(std::function<void(const Job&)> runner) { runner_ = std::move(runner); }

 private:
  /// Tells some of the threads of a new job.
  struct alignas(128) Signal {
    std::atomic<std::size_t> jobs = 0;
    std::atomic<std::size_t> sleepers = 0;
    std::condition_variable wake;
  };

  /// How many tasks a thread has ever finished. With one counter for all, they would queue for it at each job's end.
  struct alignas(128) Tally {
    std::atomic<std::size_t> finished = 0;
  };

  std::size_t tasks_finished() const;
  void share(const Job& job);
  void raise(Signal& signal);
  void take_tasks(std::size_t thread);
  void do_task(TaskRanges::Claim claim, std::size_t thread);
  void serve(std::size_t thread);
  void stop();

  Signal for_regulars_;
  Signal for_reserves_;
  alignas(128) Job job_;  // Read only by a thread that has claimed a task, while the job cannot end.
  TaskRanges ranges_;
  std::size_t regulars_;
  std::size_t size_;
  std::atomic<bool> stopping_ = false;
  std::vector<Tally> tallies_;  // For each thread.
  alignas(128) std::size_t tasks_dealt_ = 0;
  alignas(128) std::mutex mutex_;
  std::exception_ptr error_;
  std::vector<std::thread> workers_;
  std::function<void(const Job&)> runner_;
};

}  // namespace dunnock::base
