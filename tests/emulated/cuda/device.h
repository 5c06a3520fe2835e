#pragma once

#include <functional>

#include "backends/cuda/device.h"

namespace dunnock::emulated {

/// Adds to a stream's work, or to the graph that it is recording.
void enqueue(cuda::Stream& stream, std::function<void()> work);

}  // namespace dunnock::emulated
