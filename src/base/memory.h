#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>

namespace dunnock::base {

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit; }
constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return divide_up(value, unit) * unit; }

/// Zeroed, page-aligned memory straight from the system, which counts as used only once it is touched.
class Memory {
 public:
  /// Huge pages make streaming faster, but are taken 2 MB at a time.
  enum class Pages { ordinary, huge };

  Memory() = default;
  explicit Memory(std::size_t bytes, Pages pages = Pages::ordinary);

  std::byte* data() const { return data_; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* mapping) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  std::byte* data_ = nullptr;
};

/// Working space that grows to the largest size asked of it.
template <class T>
class Scratch {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  /// Room for `count` values. Growing loses the old ones.
  T* reserve(std::size_t count) {
    if (count > capacity_) {
      const std::size_t capacity = std::max(count, 2 * capacity_);
      memory_ = Memory(capacity * sizeof(T));
      capacity_ = capacity;
    }
    return data();
  }

  T* data() const { return reinterpret_cast<T*>(memory_.data()); }

 private:
  Memory memory_;
  std::size_t capacity_ = 0;
};

}  // namespace dunnock::base
