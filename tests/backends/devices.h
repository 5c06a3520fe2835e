#pragma once

#include <gtest/gtest.h>

#include <string>

#include "backends/cuda/cuda.h"
#include "dunnock/error.h"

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

}  // namespace dunnock::test

#define SKIP_WITHOUT_GPU() \
  if (static const std::string reason = ::dunnock::test::why_no_gpu(); !reason.empty()) GTEST_SKIP() << reason
