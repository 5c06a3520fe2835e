#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <set>

#include "dunnock/scheduler.h"
#include "tasks/runtime.h"

namespace dunnock::serving {

/// Decides which requests run, and which gives way when memory is short. The oldest never does, so all get done.
/// Safe from any thread.
class Places {
 public:
  using Ticket = std::uint64_t;  ///< Lower is older.

  enum class Remedy : std::uint8_t {
    retry,     ///< Another request has left, and its memory is free.
    give_way,  ///< All are short of memory, and this one is the newest.
    none,      ///< This one is alone.
  };

  explicit Places(std::size_t count) : most_(count), open_(count) {}

  /// Waits for a place. Throws if cancelled first.
  void enter(Ticket ticket, const tasks::Cancelled& cancelled);

  /// Giving way closes places, so that the request does not come straight back. Each finished one opens another.
  void leave(Ticket ticket, bool giving_way);

  /// How many requests have left so far.
  std::size_t departures() const;

  /// Waits, after a step failed for want of memory, until there is something to do about it. `departures` is the count
  /// from before that step. Throws if cancelled first.
  Remedy wait_for_memory(Ticket ticket, std::size_t departures, const tasks::Cancelled& cancelled);

  /// Fills in `running`, `waiting` and `restarts`.
  SchedulerStats stats() const;

 private:
  template <class Ready>
  void wait_in(std::set<Ticket>& line, Ticket ticket, std::unique_lock<std::mutex>& lock,
               const tasks::Cancelled& cancelled, const Ready& ready);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t most_;
  std::size_t open_;
  std::set<Ticket> waiting_;
  std::set<Ticket> running_;
  std::set<Ticket> starved_;  ///< Those of `running_` that wait for memory.
  std::size_t departures_ = 0;
  std::size_t restarts_ = 0;
};

}  // namespace dunnock::serving
