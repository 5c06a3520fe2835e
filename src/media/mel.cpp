#include "media/mel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "base/fail.h"
#include "base/math.h"
#include "media/files.h"

namespace dunnock::media {
namespace {

double as_double(std::size_t n) { return static_cast<double>(n); }

/// The magnitudes of a discrete Fourier transform whose length is a power of two.
class Spectrum {
 public:
  explicit Spectrum(std::size_t length) : reversed_(length), values_(length), magnitudes_(length / 2 + 1) {
    for (std::size_t i = 1; i < length; ++i) reversed_[i] = reversed_[i / 2] / 2 + i % 2 * (length / 2);
    for (std::size_t i = 0; i < length / 2; ++i)
      turns_.push_back(base::sincos(-2 * std::numbers::pi * as_double(i) / as_double(length)));
  }

  /// Zeros follow `frame`.
  std::span<const double> of(std::span<const double> frame) {
    const std::size_t length = values_.size();
    std::ranges::fill(values_, Complex{});
    for (std::size_t i = 0; i < frame.size(); ++i) values_[reversed_[i]].re = frame[i];
    for (std::size_t half = 1; half < length; half *= 2) {
      for (std::size_t start = 0; start < length; start += 2 * half) {
        for (std::size_t i = 0; i < half; ++i) {
          const auto [sin, cos] = turns_[i * (length / (2 * half))];
          Complex& even = values_[start + i];
          Complex& odd = values_[start + half + i];
          const Complex turned = {odd.re * cos - odd.im * sin, odd.re * sin + odd.im * cos};
          odd = {even.re - turned.re, even.im - turned.im};
          even = {even.re + turned.re, even.im + turned.im};
        }
      }
    }
    for (std::size_t i = 0; i < magnitudes_.size(); ++i) {
      magnitudes_[i] = std::sqrt(values_[i].re * values_[i].re + values_[i].im * values_[i].im);
    }
    return magnitudes_;
  }

 private:
  /// The standard one leaves the rounding of its product and magnitude to the platform.
  struct Complex {
    double re = 0;
    double im = 0;
  };

  std::vector<std::size_t> reversed_;
  std::vector<base::SinCos> turns_;
  std::vector<Complex> values_;
  std::vector<double> magnitudes_;
};

/// The weights of one bin on the spectrum's frequencies from `first`.
struct Triangle {
  std::size_t first = 0;
  std::vector<double> weights = {};
};

/// Their corners are evenly spaced on HTK's mel scale, which is log(1 + f / 700) times a constant.
std::vector<Triangle> make_triangles(const MelSettings& settings) {
  const double lowest = base::log(1 + settings.min_frequency / 700);
  const double step = (base::log(1 + settings.max_frequency / 700) - lowest) / as_double(settings.bins + 1);
  const auto corner = [&](std::size_t i) { return 700 * (base::exp(lowest + step * as_double(i)) - 1); };
  const std::size_t last = settings.fft_length / 2;
  std::vector<Triangle> triangles(settings.bins);
  for (std::size_t bin = 0; bin < settings.bins; ++bin) {
    const double left = corner(bin);
    const double peak = corner(bin + 1);
    const double right = corner(bin + 2);
    for (std::size_t i = 0; i <= last; ++i) {
      const double frequency = as_double(settings.rate / 2 * i) / as_double(last);
      if (frequency <= left || frequency >= right) continue;
      if (triangles[bin].weights.empty()) triangles[bin].first = i;
      triangles[bin].weights.push_back(
          std::min((frequency - left) / (peak - left), (right - frequency) / (right - peak)));
    }
  }
  return triangles;
}

std::vector<double> hann_window(std::size_t length) {
  std::vector<double> window(length);
  for (std::size_t i = 0; i < length; ++i) {
    window[i] =
        static_cast<float>(0.5 - 0.5 * base::sincos(2 * std::numbers::pi * as_double(i) / as_double(length)).cos);
  }
  return window;
}

/// Sample `i` of a frame, which has one sample more than its length.
double emphasized(const float* frame, std::size_t i, const MelSettings& settings) {
  if (settings.preemphasis <= 0) return frame[i];
  if (!settings.htk_preemphasis) return frame[i + 1] - settings.preemphasis * frame[i];
  return frame[i] - settings.preemphasis * frame[i == 0 ? 0 : i - 1];
}

}  // namespace

void validate(const MelSettings& settings) {
  const auto within = [](double value, double least, double most) { return value >= least && value <= most; };
  const auto for_each_bin = [&](const std::vector<float>& values, double least) {
    return (values.empty() || values.size() == settings.bins) &&
           std::ranges::all_of(values, [&](float value) { return within(value, least, 1e6); });
  };
  const bool frames = std::has_single_bit(settings.fft_length) && settings.fft_length <= 16'384 &&
                      within(as_double(settings.frame_length), 2, as_double(settings.fft_length)) &&
                      within(as_double(settings.hop_length), as_double(settings.fft_length) / 64, 16'384);
  const bool sizes = within(as_double(settings.rate), min_rate, max_rate) && within(as_double(settings.bins), 1, 1024);
  const bool levels = within(settings.min_frequency, 0, settings.max_frequency - 1) &&
                      settings.max_frequency <= max_rate && within(settings.preemphasis, 0, 1) &&
                      within(settings.input_scale, 1e-9, 1e9) && within(settings.floor, 1e-30, 1e9) &&
                      for_each_bin(settings.mean, -1e6) && for_each_bin(settings.deviation, 1e-6);
  if (!frames || !sizes || !levels) fail(ErrorKind::bad_file, "the model's settings for sound make no sense");
}

std::size_t count_frames(std::size_t samples, std::size_t rate, const MelSettings& settings) {
  validate(settings);
  check_sound(samples, rate, "the sound");
  const std::size_t length = resampled_length(samples, rate, settings.rate);
  if (length > MelSettings::max_samples) {
    fail(ErrorKind::invalid_argument,
         "the sound lasts {:.2f} seconds, and this model hears up to {:g}: cut it into parts",
         as_double(samples) / as_double(rate), as_double(MelSettings::max_samples) / as_double(settings.rate));
  }
  // Silence comes first, so that the first frame is centred on the start.
  const std::size_t padded = settings.frame_length / 2 + length;
  if (padded <= settings.frame_length) {
    fail(ErrorKind::invalid_argument, "the sound is too short to hear: it lasts {:.1f} ms",
         1000 * as_double(samples) / as_double(rate));
  }
  return (padded - settings.frame_length - 1) / settings.hop_length + 1;
}

std::vector<float> mel_features(const Sound& sound, const MelSettings& settings) {
  const std::size_t frames = count_frames(sound.samples.size(), sound.rate, settings);
  std::vector<float> samples = resample(sound, settings.rate).samples;
  samples.insert(samples.begin(), settings.frame_length / 2, 0);
  const std::vector<double> window = hann_window(settings.frame_length);
  const std::vector<Triangle> triangles = make_triangles(settings);
  Spectrum spectrum(settings.fft_length);
  std::vector<double> frame(settings.frame_length);
  std::vector<float> features(frames * settings.bins);
  for (std::size_t n = 0; n < frames; ++n) {
    for (std::size_t i = 0; i < frame.size(); ++i) {
      frame[i] = emphasized(&samples[n * settings.hop_length], i, settings) * settings.input_scale * window[i];
    }
    const std::span<const double> magnitudes = spectrum.of(frame);
    for (std::size_t bin = 0; bin < settings.bins; ++bin) {
      const auto& [first, weights] = triangles[bin];
      double value =
          base::log(std::inner_product(weights.begin(), weights.end(), &magnitudes[first], 0.0) + settings.floor);
      if (!settings.mean.empty()) value -= settings.mean[bin];
      if (!settings.deviation.empty()) value /= settings.deviation[bin];
      features[n * settings.bins + bin] = static_cast<float>(value);
    }
  }
  return features;
}

}  // namespace dunnock::media
