#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace dunnock::constraint {

/// A number, exactly: 0.`digits` x 10^`point`. The digits have no zero at either end, so zero has none.
struct Decimal {
  bool negative = false;
  std::string digits = {};
  int point = 0;

  /// `text` must be a JSON number.
  static Decimal parse(std::string_view text);

  bool is_zero() const { return digits.empty(); }
  /// The digits that it has after the decimal point.
  int places() const;
  /// The magnitude's digits before and after the point. The first is "0" below 1, and the second may be empty.
  std::string whole_part() const;
  std::string fraction_part() const;
  /// Without an exponent.
  std::string text() const;

  /// The shortest spelling of the next double past this number, upwards or downwards.
  Decimal next_double(bool upwards) const;

  Decimal operator-() const { return {!negative && !is_zero(), digits, point}; }
  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;
};

}  // namespace dunnock::constraint
