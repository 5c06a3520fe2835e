#pragma once

#include <array>
#include <cstddef>

#include "backends/cpu/kernels.h"

namespace dunnock::cpu {

/// With more than a few tokens arithmetic sets the pace, and no other choice was faster on any processor tried.
constexpr Streaming usual_streaming = {.runs = 4, .look_ahead = 2048, .task_bytes = std::size_t{512} << 10};

/// Finds how this machine reads a model's weights fastest. A core of Ice Lake draws the most from memory along many
/// streams and one of Zen 5 along few, and the type of the weights and the number of threads matter too.
///
/// It times the layers of the first few tokens that are decoded, each layer with another choice, so it adds nothing to
/// the start. One setting is settled after the other.
class StreamingTuner {
 public:
  static constexpr std::size_t choices = 3;  ///< For each setting.
  static constexpr std::size_t rounds = 15;

  bool settled() const { return setting_ == settings; }

  /// What to use now: the next choice to time, or the best.
  Streaming current() const;

  /// Takes the time of some work that was done with `current()`.
  void record(double seconds_per_byte);

 private:
  static constexpr std::size_t settings = 3;

  std::size_t choice() const;

  Streaming best_ = usual_streaming;
  std::size_t setting_ = 0;
  std::size_t trials_ = 0;
  std::array<std::array<double, rounds>, choices> times_ = {};
};

}  // namespace dunnock::cpu
