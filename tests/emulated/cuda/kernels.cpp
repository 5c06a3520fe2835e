#include "emulated/cuda/primitives.h"

// NOLINTBEGIN(bugprone-suspicious-include)
#include "backends/cuda/kernels/attention.cu"
#include "backends/cuda/kernels/products.cu"
#include "backends/cuda/kernels/rows.cu"
#include "backends/cuda/kernels/sampling.cu"
// NOLINTEND(bugprone-suspicious-include)
