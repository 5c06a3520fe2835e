#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>

#include "backends/cuda/cuda.h"
#include "dunnock/error.h"
#include "formats/tensor_type.h"

namespace dunnock::test {

/// Empty where the CUDA executor runs.
inline std::string why_no_gpu() {
  try {
    cuda::require_device();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

/// The CUDA executor refuses the other types.
inline bool cuda_runs(formats::TensorType type) {
  using enum formats::TensorType;
  constexpr std::array types = {f32, f16, bf16, q8_0, q4_0, q4_1, q5_0, q5_1, q4_k, q5_k, q6_k, iq4_nl, iq4_xs};
  return std::ranges::find(types, type) != types.end();
}

}  // namespace dunnock::test

#define SKIP_WITHOUT_GPU() \
  if (static const std::string reason = ::dunnock::test::why_no_gpu(); !reason.empty()) GTEST_SKIP() << reason
