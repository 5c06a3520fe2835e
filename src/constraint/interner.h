#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace dunnock::constraint {

using Words = std::vector<std::uint32_t>;

/// Numbers lists of words from 0 up, so that equal lists get the same number.
class Interner {
 public:
  struct Result {
    std::uint32_t id = 0;
    bool is_new = false;
  };

  /// `key` must not be a view of this interner.
  Result intern(std::span<const std::uint32_t> key) {
    if (2 * size() >= slots_.size()) grow();
    const std::uint32_t hash = hash_of(key);
    std::size_t at = hash & (slots_.size() - 1);
    for (; slots_[at].id != vacant; at = (at + 1) & (slots_.size() - 1)) {
      const Slot slot = slots_[at];
      if (slot.hash != hash) continue;
      const auto held = (*this)[slot.id];
      if (std::equal(key.begin(), key.end(), held.begin(), held.end())) return {slot.id, false};
    }
    slots_[at] = {hash, static_cast<std::uint32_t>(size())};
    words_.insert(words_.end(), key.begin(), key.end());
    starts_.push_back(static_cast<std::uint32_t>(words_.size()));
    return {slots_[at].id, true};
  }

  /// Valid until the next `intern`.
  std::span<const std::uint32_t> operator[](std::uint32_t id) const {
    return {words_.data() + starts_[id], words_.data() + starts_[id + 1]};
  }

  std::size_t size() const { return starts_.size() - 1; }

 private:
  static constexpr std::uint32_t vacant = UINT32_MAX;

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t id = vacant;
  };

  static std::uint32_t hash_of(std::span<const std::uint32_t> key) {
    std::uint64_t hash = key.size();
    for (const std::uint32_t word : key) hash = ((hash >> 29) ^ hash ^ word) * 0x9E3779B97F4A7C15U;
    return static_cast<std::uint32_t>(hash >> 32);
  }

  void grow() {
    std::vector<Slot> larger(std::max<std::size_t>(64, 2 * slots_.size()));
    for (const Slot slot : slots_) {
      if (slot.id == vacant) continue;
      std::size_t at = slot.hash & (larger.size() - 1);
      while (larger[at].id != vacant) at = (at + 1) & (larger.size() - 1);
      larger[at] = slot;
    }
    slots_ = std::move(larger);
  }

  Words words_;
  Words starts_ = {0};
  std::vector<Slot> slots_;
};

template <class T>
void sort_unique(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

constexpr std::uint64_t pair_key(std::uint32_t first, std::uint32_t second) {
  return std::uint64_t{first} << 32 | second;
}

}  // namespace dunnock::constraint
