#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace dunnock::media {

/// One channel, where full scale is from -1 to 1.
struct Sound {
  std::size_t rate = 0;  ///< Samples in a second.
  std::vector<float> samples;
};

/// Appends the mean of the channels.
void append_mono(std::span<const float> interleaved, std::size_t channels, std::vector<float>& samples);

/// How many samples `resample` makes of `samples`.
std::size_t resampled_length(std::size_t samples, std::size_t from_rate, std::size_t to_rate);

Sound resample(const Sound& sound, std::size_t rate);

}  // namespace dunnock::media
