#pragma once

#include <cstddef>

namespace dunnock {

/// The least work that a softmax needs. `count` is a multiple of 64.
struct SamplingFloor {
  float (*sum_of_exponentials)(const float* logits, std::size_t count);
};

}  // namespace dunnock
