#pragma once

#include <cstddef>

#include "base/fail.h"

namespace dunnock::text {

/// Bounds the searching in one text. A stranger's patterns and tokens could otherwise take time that is
/// quadratic in it, or worse. A step is one item of a pattern, or one byte that is passed over.
class Effort {
 public:
  explicit Effort(std::size_t text_bytes) : limit_(least_steps + steps_per_byte * text_bytes) {}

  /// For callers that must not throw. False once the limit is passed.
  bool try_spend(std::size_t steps) noexcept {
    spent_ += steps;
    return spent_ <= limit_;
  }

  void spend(std::size_t steps) {
    if (!try_spend(steps)) refuse();
  }

  /// A search for a piece of `bytes` in the vocabulary.
  void spend_on_lookup(std::size_t bytes) { spend(1 + bytes / 32); }

  [[noreturn]] void refuse() const {
    fail(ErrorKind::unsupported,
         "the tokenizer's patterns and tokens take more than the limit of {} steps on this text", limit_);
  }

 private:
  static constexpr std::size_t least_steps = 20'000'000;
  static constexpr std::size_t steps_per_byte = 256;

  std::size_t limit_;
  std::size_t spent_ = 0;
};

}  // namespace dunnock::text
