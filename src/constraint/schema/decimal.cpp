#include "constraint/schema/decimal.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace dunnock::constraint {

Decimal Decimal::parse(std::string_view text) {
  constexpr int max_exponent = 100'000'000;
  const std::size_t mark = std::min(text.find_first_of("eE"), text.size());
  int exponent = 0;
  for (const char c : text.substr(mark)) {
    if (c >= '0' && c <= '9') exponent = std::min(exponent * 10 + (c - '0'), max_exponent);
  }
  Decimal number = {.negative = text.starts_with('-')};
  number.point = text.find('-', mark) == std::string_view::npos ? exponent : -exponent;
  bool past_point = false;
  for (const char c : text.substr(0, mark)) {
    if (c == '.') {
      past_point = true;
    } else if (c == '0' && number.digits.empty()) {
      number.point -= past_point ? 1 : 0;
    } else if (c != '-') {
      number.digits += c;
      number.point += past_point ? 0 : 1;
    }
  }
  number.digits.erase(number.digits.find_last_not_of('0') + 1);
  return number.is_zero() ? Decimal() : number;
}

int Decimal::places() const { return std::max(static_cast<int>(digits.size()) - point, 0); }

std::string Decimal::whole_part() const {
  if (point <= 0) return "0";
  std::string whole = digits;
  whole.resize(point, '0');
  return whole;
}

std::string Decimal::fraction_part() const {
  return point <= 0 ? std::string(-point, '0') + digits : digits.substr(digits.size() - places());
}

std::string Decimal::text() const {
  return fmt::format("{}{}{}{}", negative ? "-" : "", whole_part(), places() > 0 ? "." : "", fraction_part());
}

Decimal Decimal::next_double(bool upwards) const {
  // Spelled without a point, which strtod would read by the locale.
  const std::string spelling = fmt::format("{}0{}e{}", negative ? "-" : "", digits, point - std::ssize(digits));
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double next = std::nextafter(std::strtod(spelling.c_str(), nullptr), upwards ? infinity : -infinity);
  if (std::isinf(next)) return {!upwards, "1", std::max(point, std::numeric_limits<double>::max_exponent10) + 2};
  return parse(fmt::format("{}", next));
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  const auto sign = [](const Decimal& number) { return number.is_zero() ? 0 : number.negative ? -1 : 1; };
  if (sign(*this) != sign(other)) return sign(*this) <=> sign(other);
  const auto magnitude = point != other.point ? point <=> other.point : digits.compare(other.digits) <=> 0;
  return negative ? 0 <=> magnitude : magnitude;
}

}  // namespace dunnock::constraint
