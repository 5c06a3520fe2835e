#pragma once

#include "backends/cpu/kernels.h"
#include "models/description.h"

namespace dunnock::cpu {

inline bool normalize(const RowKernels& kernels, const models::Norm& norm, const float* x, float* result) {
  return kernels.normalize(x, norm.weight.size(), norm.kind == models::Norm::Kind::layer, norm.epsilon,
                           norm.weight.data(), norm.bias.empty() ? nullptr : norm.bias.data(), result);
}

}  // namespace dunnock::cpu
