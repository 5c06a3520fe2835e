#pragma once

#include "backends/cpu/kernels.h"
#include "base/os/processor.h"

namespace dunnock::cpu {

constexpr Streaming many_streams = {.runs = 4, .look_ahead = 2048};
constexpr Streaming few_streams = {.runs = 1, .look_ahead = 4096};

/// A core of Ice Lake draws the most from memory along many streams, and one of Zen 5 along few.
inline Streaming best_streaming() {
  constexpr unsigned zen5 = 0x1A;
  return base::amd_family() >= zen5 ? few_streams : many_streams;
}

}  // namespace dunnock::cpu
