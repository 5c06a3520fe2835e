#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace dunnock::constraint {

/// The few values that were asked for last. Safe from many threads.
template <class Value>
class RecentCache {
 public:
  explicit RecentCache(std::size_t max_entries, std::size_t max_cost = SIZE_MAX)
      : max_entries_(max_entries), max_cost_(max_cost) {}

  std::optional<Value> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto entry = std::ranges::find(entries_, key, &Entry::key);
    if (entry == entries_.end()) return {};
    std::rotate(entry, entry + 1, entries_.end());
    return entries_.back().value;
  }

  void add(std::string key, Value value, std::size_t cost = 0) {
    const std::lock_guard lock(mutex_);
    entries_.push_back({std::move(key), std::move(value), cost});
    cost_ += cost;
    while (entries_.size() > max_entries_ || cost_ > max_cost_) {
      cost_ -= entries_.front().cost;
      entries_.erase(entries_.begin());
    }
  }

 private:
  struct Entry {
    std::string key = {};
    Value value = {};
    std::size_t cost = 0;
  };

  std::size_t max_entries_;
  std::size_t max_cost_;
  std::mutex mutex_;
  std::vector<Entry> entries_;  ///< The most recent last.
  std::size_t cost_ = 0;
};

}  // namespace dunnock::constraint
