#pragma once

// The vector types of the kernel set being compiled. Only sources in a kernels/ folder include this.
//
// A vector has 16 lanes in every set, however many registers that takes, and each operation rounds as its scalar
// definition does. So a kernel that is written once gives the same bits everywhere.

#include <cstddef>
#include <cstdint>

#include "base/isa.h"
#include "dunnock/token.h"

#define DUNNOCK_INLINE [[gnu::always_inline]] inline

// Each set has a namespace of its own, so that the linker never takes one set's copy of a function for another's.
namespace dunnock::simd::inline DUNNOCK_SET {
constexpr base::Isa isa = base::Isa::DUNNOCK_SET;
constexpr std::size_t lanes = 16;
}  // namespace dunnock::simd::inline DUNNOCK_SET

#if defined(DUNNOCK_SET_AVX2) || defined(DUNNOCK_SET_AVX2_VNNI)
#include "base/simd/avx2.h"
#elif defined(DUNNOCK_SET_AVX512)
#include "base/simd/avx512.h"
#elif defined(DUNNOCK_SET_NEON_BASE) || defined(DUNNOCK_SET_NEON) || defined(DUNNOCK_SET_NEON_I8MM)
#include "base/simd/neon.h"
#else
#include "base/simd/scalar.h"
#endif

#include "base/simd/math.h"
