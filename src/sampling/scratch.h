#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace dunnock::sampling {

/// Working memory that only grows. It is not cleared, so room that is asked for but never used costs no pages.
template <class T>
class Scratch {
 public:
  /// Earlier contents are lost if the memory has to grow.
  std::span<T> take(std::size_t size) {
    if (size > capacity_) {
      items_.reset(new T[size]);  // NOLINT(modernize-make-unique): Apple's library lacks make_unique_for_overwrite.
      capacity_ = size;
    }
    return {items_.get(), size};
  }

 private:
  std::unique_ptr<T[]> items_;
  std::size_t capacity_ = 0;
};

}  // namespace dunnock::sampling
