#pragma once

#include <cstddef>
#include <vector>

#include "media/sound.h"

// Sound into the input of an audio tower, as Gemma 4's feature extractor in transformers makes it.

namespace dunnock::media {

struct MelSettings {
  std::size_t rate = 16'000;
  std::size_t bins = 128;
  std::size_t frame_length = 320;  ///< In samples, as are the next two.
  std::size_t hop_length = 160;
  std::size_t fft_length = 512;  ///< A power of two.
  double min_frequency = 0;
  double max_frequency = 8000;
  double preemphasis = 0;
  bool htk_preemphasis = true;
  double input_scale = 1;
  double floor = 1e-3;
  std::vector<float> mean = {};  ///< For each bin, or empty. So is the next.
  std::vector<float> deviation = {};
  /// What the model can hear at once. A longer sound is refused, where transformers would drop its end.
  static constexpr std::size_t max_samples = 480'000;
};

/// Throws for settings that make no sense or are absurdly large. They come from a model's files.
void validate(const MelSettings& settings);

/// The frames for so many samples at `rate`. Throws if the sound is too long, or too short for one frame.
std::size_t count_frames(std::size_t samples, std::size_t rate, const MelSettings& settings);

/// Resamples, and gives a row of `bins` logarithms for each frame. None is padding.
std::vector<float> mel_features(const Sound& sound, const MelSettings& settings);

}  // namespace dunnock::media
