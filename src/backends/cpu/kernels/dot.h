#pragma once

// The integer products of the set being compiled, and the tile sizes that suit its registers. dot_scalar.h is the
// definition. The sums are exact, so a set may compute them in any way.

#include "backends/cpu/kernels/common.h"

// For what a `flatten` function calls. clang's `flatten` goes only one call deep, so there it is inlined by force. With
// force, g++ copies and spills the sums, which costs a tenth of a prefill on AVX2.
#if defined(__clang__)
#define DUNNOCK_FLATTENED DUNNOCK_INLINE
#else
#define DUNNOCK_FLATTENED inline
#endif

#if defined(DUNNOCK_SET_AVX2) || defined(DUNNOCK_SET_AVX2_VNNI) || defined(DUNNOCK_SET_AVX512)
#include "backends/cpu/kernels/dot_x86.h"
#elif defined(DUNNOCK_SET_NEON_BASE) || defined(DUNNOCK_SET_NEON) || defined(DUNNOCK_SET_NEON_I8MM)
#include "backends/cpu/kernels/dot_neon.h"
#else
#include "backends/cpu/kernels/dot_scalar.h"
#endif
