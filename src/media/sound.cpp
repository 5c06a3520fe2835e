#include "media/sound.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/math.h"

namespace dunnock::media {
namespace {

// A sinc under a Kaiser window. It is flat up to 91% of the lower rate's Nyquist frequency, and 100 dB down from 100%.
constexpr double cutoff = 0.955;
constexpr double kaiser_beta = 10;
constexpr std::size_t half_width = 72;  // In samples at the lower rate.
constexpr std::size_t steps = 1024;     // Of the table, in each such sample.

double bessel_i0(double x) {
  double sum = 1;
  for (int k = 30; k >= 1; --k) sum = 1 + x * x / (4.0 * k * k) * sum;
  return sum;
}

std::vector<double> make_filter() {
  std::vector<double> table(half_width * steps + 1, cutoff);
  const double peak = bessel_i0(kaiser_beta);
  for (std::size_t i = 1; i < table.size(); ++i) {
    const double time = static_cast<double>(i) / steps;
    const double window = bessel_i0(kaiser_beta * std::sqrt(1 - time * time / (half_width * half_width))) / peak;
    table[i] = window * base::sincos(std::numbers::pi * cutoff * time).sin / (std::numbers::pi * time);
  }
  return table;
}

double filter_at(double time) {
  static const std::vector<double> table = make_filter();
  const double place = std::abs(time) * steps;
  const auto below = static_cast<std::size_t>(place);
  if (below + 1 >= table.size()) return 0;
  return table[below] + (place - static_cast<double>(below)) * (table[below + 1] - table[below]);
}

}  // namespace

void append_mono(std::span<const float> interleaved, std::size_t channels, std::vector<float>& samples) {
  for (std::size_t i = 0; i + channels <= interleaved.size(); i += channels) {
    const auto frame = interleaved.subspan(i, channels);
    samples.push_back(std::accumulate(frame.begin() + 1, frame.end(), frame[0]) / static_cast<float>(channels));
  }
}

std::size_t resampled_length(std::size_t samples, std::size_t from_rate, std::size_t to_rate) {
  return (samples * to_rate + from_rate - 1) / from_rate;
}

Sound resample(const Sound& sound, std::size_t rate) {
  if (rate == sound.rate) return sound;
  const std::size_t up = rate / std::gcd(rate, sound.rate);
  const std::size_t down = sound.rate / std::gcd(rate, sound.rate);
  const double narrowing = std::min(1.0, static_cast<double>(up) / static_cast<double>(down));
  const auto reach = static_cast<std::size_t>(std::ceil(half_width / narrowing));
  std::vector<float> padded(sound.samples.size() + 2 * reach + 1);
  std::ranges::copy(sound.samples, &padded[reach]);

  Sound result = {rate, std::vector<float>(resampled_length(sound.samples.size(), sound.rate, rate))};
  std::vector<double> weights(2 * reach + 1);
  // New samples that are `up` apart lie alike among the old ones, and so share their weights.
  for (std::size_t phase = 0; phase < std::min(up, result.samples.size()); ++phase) {
    const double center = static_cast<double>(reach) + static_cast<double>(phase * down % up) / static_cast<double>(up);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = narrowing * filter_at((static_cast<double>(i) - center) * narrowing);
    }
    for (std::size_t n = phase; n < result.samples.size(); n += up) {
      result.samples[n] =
          static_cast<float>(std::inner_product(weights.begin(), weights.end(), &padded[n * down / up], 0.0));
    }
  }
  return result;
}

}  // namespace dunnock::media
