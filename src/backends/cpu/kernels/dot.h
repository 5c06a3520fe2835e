#pragma once

// The integer products of the set being compiled, and the tile sizes that suit its registers. dot_scalar.h is the
// definition. The sums are exact, so a set may compute them in any way.

#include "backends/cpu/kernels/common.h"

#if defined(DUNNOCK_SET_AVX2) || defined(DUNNOCK_SET_AVX2_VNNI) || defined(DUNNOCK_SET_AVX512)
#include "backends/cpu/kernels/dot_x86.h"
#elif defined(DUNNOCK_SET_NEON) || defined(DUNNOCK_SET_NEON_I8MM)
#include "backends/cpu/kernels/dot_neon.h"
#else
#include "backends/cpu/kernels/dot_scalar.h"
#endif
