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

std::size_t checked(std::size_t threads) {
  if (threads > 0 && threads <= ThreadPool::max_threads) return threads;
  fail(ErrorKind::invalid_argument, "the number of threads must be from 1 to {}, not {}", ThreadPool::max_threads,
       threads);
}

}  // namespace

ThreadPool::ThreadPool(std::size_t threads, std::size_t reserves)
    : ranges_(checked(threads) + reserves), regulars_(threads), size_(threads), tallies_(threads + reserves) {
  workers_.reserve(threads + reserves - 1);
  try {
    for (std::size_t thread = 1; thread < threads + reserves; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::out_of_memory, "cannot start {} threads: {}", threads + reserves, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  raise(for_regulars_);
  raise(for_reserves_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::raise(Signal& signal) {
  ++signal.jobs;
  if (signal.sleepers == 0) return;
  const std::lock_guard lock(mutex_);
  signal.wake.notify_all();
}

std::size_t ThreadPool::tasks_finished() const {
  std::size_t sum = 0;
  for (const Tally& tally : tallies_) sum += tally.finished.load(std::memory_order_acquire);
  return sum;
}

void ThreadPool::share(const Job& job) {
  if (runner_) return runner_(job);
  job_ = job;
  tasks_dealt_ += job.deal.count;
  ranges_.fill(job.deal);
  raise(for_regulars_);
  if (job.deal.threads > regulars_) raise(for_reserves_);
  take_tasks(0);
  spin_until([&] { return tasks_finished() == tasks_dealt_; }, Clock::duration::max());
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::take_tasks(std::size_t thread) {
  std::atomic<std::size_t>& tally = tallies_[thread].finished;
  std::size_t finished = tally.load(std::memory_order_relaxed);
  for (; const auto claim = ranges_.take(thread); ++finished) do_task(*claim, thread);
  tally.store(finished, std::memory_order_release);
  while (const auto claim = ranges_.steal(thread)) {
    do_task(*claim, thread);
    tally.store(++finished, std::memory_order_release);
  }
}

void ThreadPool::do_task(TaskRanges::Claim claim, std::size_t thread) {
  try {
    job_.call(job_.work, job_.deal.task(claim.owner, claim.index), thread);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::current_exception();
  }
}

void ThreadPool::serve(std::size_t thread) {
  Signal& signal = thread < regulars_ ? for_regulars_ : for_reserves_;
  for (std::size_t seen = 0; !stopping_;) {
    const auto called = [&] { return signal.jobs != seen; };
    if (!spin_until(called, time_before_sleep)) {
      std::unique_lock lock(mutex_);
      ++signal.sleepers;
      signal.wake.wait(lock, called);
      --signal.sleepers;
    }
    seen = signal.jobs;
    take_tasks(thread);
  }
}

}  // namespace dunnock::base
