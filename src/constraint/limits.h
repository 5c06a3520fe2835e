#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "dunnock/error.h"

namespace dunnock::constraint {

inline constexpr std::size_t max_source_bytes = std::size_t{8} << 20;
/// Of groups in a pattern or grammar, of a schema's JSON, and of references that apply to one value.
inline constexpr std::size_t max_nesting = 200;
/// Steps of a Budget. Each stands for about one word that is computed or stored.
inline constexpr std::size_t compile_steps = 8'000'000;
inline constexpr std::size_t matching_steps = 64'000'000;

/// As a count or a length: no upper limit.
inline constexpr std::uint32_t unbounded = UINT32_MAX;
/// Larger counts and lengths are read as this one, which no text reaches.
inline constexpr std::uint32_t max_count = INT32_MAX;

/// One less, for a lower limit that may be 0 or an upper limit that may be `unbounded`.
constexpr std::uint32_t count_down(std::uint32_t limit) { return limit == 0 || limit == unbounded ? limit : limit - 1; }

/// Thrown where the place is not known. Callers who know it say more.
class TooComplex : public Error {
 public:
  TooComplex() : Error(ErrorKind::unsupported, "the constraint is too complex to enforce") {}
};

/// Bounds the time and memory that a stranger's constraint can take.
class Budget {
 public:
  explicit Budget(std::size_t steps) : limit_(steps) {}

  void spend(std::size_t steps) {
    if (steps > limit_ - spent_) throw TooComplex();
    spent_ += steps;
  }

  /// A turn is one mask, or one step past a token. It has a share of the limit for free, enough for a few walks through
  /// a large vocabulary, so that a text may be of any length.
  void begin_turn() { free_in_turn_ = limit_ / 32; }
  /// For work that leaves nothing behind but caches.
  void spend_in_turn(std::size_t steps) {
    const std::size_t covered = std::min(steps, free_in_turn_);
    free_in_turn_ -= covered;
    spend(steps - covered);
  }

  std::size_t limit() const { return limit_; }
  std::size_t spent() const { return spent_; }

 private:
  std::size_t limit_;
  std::size_t spent_ = 0;
  std::size_t free_in_turn_ = 0;
};

}  // namespace dunnock::constraint
