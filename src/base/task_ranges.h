#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/memory.h"

namespace dunnock::base {

/// How the tasks of a job are shared out at its start.
struct Deal {
  enum class Order {
    stretches,  ///< Each thread gets neighbouring tasks, and so reads on through neighbouring memory.
    in_turns,   ///< Like cards, for tasks that are sorted with the longest first.
  };

  std::size_t count = 0;
  std::size_t threads = 1;  ///< No more than `count`.
  Order order = Order::stretches;

  std::size_t first_of(std::size_t thread) const { return divide_up(thread * count, threads); }
  std::size_t size_of(std::size_t thread) const {
    return order == Order::stretches ? first_of(thread + 1) - first_of(thread) : divide_up(count - thread, threads);
  }
  std::size_t task(std::size_t thread, std::size_t index) const {
    return order == Order::stretches ? first_of(thread) + index : thread + index * threads;
  }
};

/// The tasks that nobody has begun. Each thread has a range of them in a cache line of its own, and takes from its
/// front. Once that is empty, it steals from the backs of the others.
class TaskRanges {
 public:
  /// The `index`-th of the tasks that were dealt to `owner`.
  struct Claim {
    std::size_t owner;
    std::size_t index;
  };

  explicit TaskRanges(std::size_t threads) : ranges_(threads) {}

  /// All earlier tasks must have been claimed. Whoever claims one of these sees what was written before this call.
  void fill(const Deal& deal) {
    owners_.store(deal.threads, std::memory_order_relaxed);
    for (std::size_t i = 0; i < deal.threads; ++i) ranges_[i].bounds.store(deal.size_of(i), std::memory_order_release);
  }

  std::optional<Claim> take(std::size_t thread) { return claim(thread, true); }

  /// Each thief starts at its neighbour, so that they spread out.
  std::optional<Claim> steal(std::size_t thread) {
    const std::size_t owners = owners_.load(std::memory_order_relaxed);
    for (std::size_t step = 1; step <= owners; ++step) {
      if (const std::optional<Claim> stolen = claim((thread + step) % owners, false)) return stolen;
    }
    return {};
  }

 private:
  static constexpr std::uint64_t one_begun = std::uint64_t{1} << 32;

  struct alignas(128) Range {
    std::atomic<std::uint64_t> bounds = 0;  ///< The front in the upper half, and the end in the lower.
  };

  std::optional<Claim> claim(std::size_t owner, bool from_front) {
    std::atomic<std::uint64_t>& bounds = ranges_[owner].bounds;
    for (std::uint64_t seen = bounds.load(std::memory_order_relaxed); seen / one_begun < seen % one_begun;) {
      if (bounds.compare_exchange_weak(seen, from_front ? seen + one_begun : seen - 1, std::memory_order_acquire,
                                       std::memory_order_relaxed)) {
        return Claim{owner, from_front ? seen / one_begun : seen % one_begun - 1};
      }
    }
    return {};
  }

  std::vector<Range> ranges_;
  std::atomic<std::size_t> owners_ = 0;
};

}  // namespace dunnock::base
