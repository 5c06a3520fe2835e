// A separable filter in integers: along the rows, rounded to bytes, and then down the columns.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/math.h"
#include "media/picture.h"

namespace dunnock::media {
namespace {

double radius_of(Filter filter) {
  if (filter == Filter::bilinear) return 1;
  return filter == Filter::bicubic ? 2 : 3;
}

double sinc(double x) { return x == 0 ? 1 : base::sincos(x * std::numbers::pi).sin / (x * std::numbers::pi); }

double weight_at(double distance, Filter filter) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::bilinear) return 1 - x;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  constexpr double a = -0.5;  // Keys' cubic
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

/// The pixels of a row or column that make one new pixel.
struct Taps {
  std::size_t first = 0;
  std::vector<std::int16_t> weights = {};
};

struct Kernel {
  std::vector<Taps> taps = {};
  int fraction_bits = 1;

  std::int32_t half() const { return 1 << (fraction_bits - 1); }
};

Kernel make_kernel(std::size_t from, std::size_t to, Filter filter) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double reach = radius_of(filter) * std::max(scale, 1.0);
  const double narrowing = 1 / std::max(scale, 1.0);
  Kernel kernel = {.taps = std::vector<Taps>(to)};
  std::vector<std::vector<double>> exact(to);
  double largest = 0;
  for (std::size_t i = 0; i < to; ++i) {
    const double center = scale * (static_cast<double>(i) + 0.5);
    const auto end = std::min(static_cast<std::size_t>(std::floor(center + reach + 0.5)), from);
    kernel.taps[i].first = static_cast<std::size_t>(std::max(center - reach + 0.5, 0.0));
    double total = 0;
    for (std::size_t j = kernel.taps[i].first; j < end; ++j) {
      total += exact[i].emplace_back(weight_at((static_cast<double>(j) - center + 0.5) * narrowing, filter));
    }
    for (double& weight : exact[i]) {
      weight /= total;
      largest = std::max(largest, weight);
    }
  }
  // As many bits as let the largest weight fit in 16.
  while (kernel.fraction_bits < 22 && std::round(std::ldexp(largest, kernel.fraction_bits + 1)) < 1 << 15) {
    ++kernel.fraction_bits;
  }
  for (std::size_t i = 0; i < to; ++i) {
    for (const double weight : exact[i]) {
      kernel.taps[i].weights.push_back(static_cast<std::int16_t>(std::round(std::ldexp(weight, kernel.fraction_bits))));
    }
  }
  return kernel;
}

std::uint8_t to_byte(std::int32_t sum, int fraction_bits) {
  return static_cast<std::uint8_t>(std::clamp(sum >> fraction_bits, 0, 255));
}

Picture with_width(const Picture& picture, std::size_t width, Filter filter) {
  const Kernel kernel = make_kernel(picture.size.width, width, filter);
  const int bits = kernel.fraction_bits;
  Picture result = {{width, picture.size.height}, std::vector<std::uint8_t>(width * picture.size.height * 3)};
  std::uint8_t* out = result.rgb.data();
  for (std::size_t y = 0; y < picture.size.height; ++y) {
    const std::uint8_t* row = &picture.rgb[y * picture.size.width * 3];
    for (const Taps& taps : kernel.taps) {
      std::int32_t red = kernel.half();
      std::int32_t green = red;
      std::int32_t blue = red;
      const std::uint8_t* pixel = row + taps.first * 3;
      for (const std::int16_t weight : taps.weights) {
        red += weight * *pixel++;
        green += weight * *pixel++;
        blue += weight * *pixel++;
      }
      *out++ = to_byte(red, bits);
      *out++ = to_byte(green, bits);
      *out++ = to_byte(blue, bits);
    }
  }
  return result;
}

/// Filters `count` neighbouring columns of bytes. With a fixed count, compilers use vectors.
template <std::size_t count>
void filter_columns(const std::uint8_t* in, std::size_t stride, const Taps& taps, const Kernel& kernel,
                    std::uint8_t* out) {
  const int bits = kernel.fraction_bits;
  std::array<std::int32_t, count> sums = {};
  sums.fill(kernel.half());
  for (std::size_t tap = 0; tap < taps.weights.size(); ++tap) {
    const std::int16_t weight = taps.weights[tap];
    const std::uint8_t* row = in + (taps.first + tap) * stride;
    for (std::size_t i = 0; i < count; ++i) sums[i] += weight * row[i];
  }
  for (std::size_t i = 0; i < count; ++i) out[i] = to_byte(sums[i], bits);
}

Picture with_height(const Picture& picture, std::size_t height, Filter filter) {
  constexpr std::size_t block = 32;
  const Kernel kernel = make_kernel(picture.size.height, height, filter);
  const std::size_t stride = picture.size.width * 3;
  Picture result = {{picture.size.width, height}, std::vector<std::uint8_t>(stride * height)};
  for (std::size_t y = 0; y < height; ++y) {
    std::uint8_t* out = &result.rgb[y * stride];
    std::size_t x = 0;
    for (; x + block <= stride; x += block)
      filter_columns<block>(&picture.rgb[x], stride, kernel.taps[y], kernel, out + x);
    for (; x < stride; ++x) filter_columns<1>(&picture.rgb[x], stride, kernel.taps[y], kernel, out + x);
  }
  return result;
}

}  // namespace

Picture resize(const Picture& picture, Size size, Filter filter) {
  if (size == picture.size) return picture;
  if (size.width == picture.size.width) return with_height(picture, size.height, filter);
  if (size.height == picture.size.height) return with_width(picture, size.width, filter);
  return with_height(with_width(picture, size.width, filter), size.height, filter);
}

}  // namespace dunnock::media
