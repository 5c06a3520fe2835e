#include "base/math.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace dunnock::base {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// Constants in parts. The leading parts are short, so that their products with a whole number are exact.
constexpr double ln2_high = 0x1.62e42ffp-1;
constexpr double ln2_low = -0x1.718432a1b0e26p-35;
constexpr double quarter_turn_high = 0x1.921fb6p+0;
constexpr double quarter_turn_middle = -0x1.777a5cp-25;
constexpr double quarter_turn_low = -0x1.ee59d9cceba4p-50;
constexpr double largest_exact_angle = 8e8;

/// 1 - x²/(n (n+1)) (1 - x²/((n+2) (n+3)) (...)): the series of cos x for n = 1, and of sin x / x for n = 2.
template <int first>
double alternating_series(double square) {
  double sum = 1;
  for (int n = first + 16; n >= first; n -= 2) sum = 1 - square * (1.0 / (n * (n + 1))) * sum;
  return sum;
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (x > 710) return infinity;
  if (x < -746) return 0;
  const double doublings = std::round(x * std::numbers::log2e);
  const double rest = (x - doublings * ln2_high) - doublings * ln2_low;
  double sum = 1;
  for (int n = 14; n >= 1; --n) sum = 1 + rest / n * sum;
  return std::ldexp(sum, static_cast<int>(doublings));
}

double log(double x) {
  if (x == 0) return -infinity;
  if (x < 0) return not_a_number;
  if (!std::isfinite(x)) return x;
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  // log m = 2 (s + s³/3 + s⁵/5 + ...), where s = (m - 1) / (m + 1).
  const double s = (mantissa - 1) / (mantissa + 1);
  double tail = 0;
  for (int n = 23; n >= 3; n -= 2) tail = s * s * (1.0 / n + tail);
  return exponent * ln2_high + (2 * s + (2 * s * tail + exponent * ln2_low));
}

double pow(double x, double y) {
  if (y == 0 || x == 1) return 1;
  if (y == 1) return x;
  return exp(y * log(x));
}

SinCos sincos(double angle) {
  if (!std::isfinite(angle)) return {not_a_number, not_a_number};
  if (std::abs(angle) > largest_exact_angle) angle = std::fmod(angle, 2 * std::numbers::pi);
  const double quarters = std::round(angle * (2 * std::numbers::inv_pi));
  const double rest =
      ((angle - quarters * quarter_turn_high) - quarters * quarter_turn_middle) - quarters * quarter_turn_low;
  const double sin = rest * alternating_series<2>(rest * rest);
  const double cos = alternating_series<1>(rest * rest);
  switch (static_cast<std::int64_t>(quarters) & 3) {
    case 0:
      return {sin, cos};
    case 1:
      return {cos, -sin};
    case 2:
      return {-sin, -cos};
    default:
      return {-cos, sin};
  }
}

}  // namespace dunnock::base
