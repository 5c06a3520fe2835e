#include "base/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace dunnock::base {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

// Long enough to bridge the gap between two decode steps.
constexpr microseconds time_before_sleep{2000};
// After this a waiting thread offers its core, perhaps to the thread that it waits for.
constexpr microseconds time_before_yield{20};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Condition>
bool spin_until(const Condition& ready, Clock::duration patience) {
  const Clock::time_point start = Clock::now();
  for (;;) {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
      relax();
    }
    const Clock::duration waited = Clock::now() - start;
    if (waited > patience) return false;
    if (waited > time_before_yield) std::this_thread::yield();
  }
}

}  // namespace

ThreadPool::ThreadPool(std::size_t threads) {
  if (threads == 0 || threads > max_threads) {
    fail(ErrorKind::invalid_argument, "the number of threads must be from 1 to {}, not {}", max_threads, threads);
  }
  workers_.reserve(threads - 1);
  try {
    for (std::size_t thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::out_of_memory, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::share(const Job& job) {
  job_ = job;
  unfinished_.store(job.count, std::memory_order_relaxed);
  unclaimed_ = job.count;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  take_tasks(0);
  spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; }, Clock::duration::max());
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::take_tasks(std::size_t thread) {
  std::size_t done = 0;
  for (std::size_t left = unclaimed_.load(std::memory_order_relaxed); left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
    try {
      job_.call(job_.work, job_.count - left, thread);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
    ++done;
    left = unclaimed_.load(std::memory_order_relaxed);
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

void ThreadPool::serve(std::size_t thread) {
  const auto called = [&] { return unclaimed_ > 0 || stopping_; };
  while (!stopping_) {
    if (!spin_until(called, time_before_sleep)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, called);
      --sleepers_;
    }
    take_tasks(thread);
  }
}

}  // namespace dunnock::base
