#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace dunnock::base {

/// Threads that share out the tasks of one job at a time, the caller among them.
///
/// A job waits for its tasks and never for a thread, so a thread without a core holds up only what it has begun.
/// Between jobs the threads spin for a moment, and then sleep.
class ThreadPool {
 public:
  static constexpr std::size_t max_threads = 1024;

  explicit ThreadPool(std::size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  std::size_t size() const { return workers_.size() + 1; }

  /// Calls `work(task, thread)` for each task below `count`, in about that order, and rethrows the first exception once
  /// all have ended. Calls must not overlap or nest.
  template <class Work>
  void run(std::size_t count, const Work& work) {
    if (count <= 1 || workers_.empty()) {
      for (std::size_t task = 0; task < count; ++task) work(task, std::size_t{0});
      return;
    }
    share({&work, count, [](const void* erased, std::size_t task, std::size_t thread) {
             (*static_cast<const Work*>(erased))(task, thread);
           }});
  }

 private:
  struct Job {
    const void* work = nullptr;
    std::size_t count = 0;
    void (*call)(const void* work, std::size_t task, std::size_t thread) = nullptr;
  };

  void share(const Job& job);
  void take_tasks(std::size_t thread);
  void serve(std::size_t thread);
  void stop();

  alignas(128) std::atomic<std::size_t> unclaimed_ = 0;
  std::atomic<std::size_t> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  Job job_;  // Read only by a thread that has claimed a task, while the job cannot end.
  alignas(128) std::atomic<std::size_t> unfinished_ = 0;
  alignas(128) std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr error_;
  std::vector<std::thread> workers_;
};

}  // namespace dunnock::base
