#pragma once

#include <cstddef>

#include "dunnock/token.h"

namespace dunnock::cpu {

/// output[token][row] += weights[row][i] * input[token][i], for each i below the rank in turn. Unlike a `Product`, it
/// touches no other token's row, since that may belong to another adapter.
struct LowRankProduct {
  const Half* weights;  ///< Packed groups, one after the other.
  std::size_t groups;
  std::size_t rank;
  std::size_t tokens;
  const float* input;
  std::size_t input_stride;
  float* output;
  std::size_t output_stride;
};

struct LowRankKernels {
  void (*add)(const LowRankProduct& product);
};

}  // namespace dunnock::cpu
