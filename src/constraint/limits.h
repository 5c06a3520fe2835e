#pragma once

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
  explicit Budget(std::size_t steps) : left_(steps) {}

  void spend(std::size_t steps) {
    if (steps > left_) throw TooComplex();
    left_ -= steps;
  }
  std::size_t left() const { return left_; }

 private:
  std::size_t left_;
};

}  // namespace dunnock::constraint
