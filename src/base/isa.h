#pragma once

#include <string_view>
#include <vector>

namespace dunnock::base {

/// A kernel set. Every set gives the same bits as `scalar`.
enum class Isa { scalar, avx2, avx2_vnni, avx512, neon_base, neon, neon_i8mm };

/// Whether this build leaves out every vector set but `avx2` or `neon`.
#if defined(DUNNOCK_BASIC_KERNELS)
inline constexpr bool basic_kernels = true;
#else
inline constexpr bool basic_kernels = false;
#endif

std::string_view isa_name(Isa isa);

/// The sets that this processor runs, slowest first.
std::vector<Isa> supported_isas();

/// The fastest supported set, or the one that DUNNOCK_ISA names. Throws if the processor lacks that one.
Isa selected_isa();

/// A table of functions. Each compilation of a `kernels/` folder specialises this for its own set.
template <class Table, Isa isa>
const Table& kernels_of();

/// `isa` is one of `supported_isas()`.
template <class Table>
const Table& kernels([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::avx2) return kernels_of<Table, Isa::avx2>();
  if constexpr (!basic_kernels) {
    if (isa == Isa::avx2_vnni) return kernels_of<Table, Isa::avx2_vnni>();
    if (isa == Isa::avx512) return kernels_of<Table, Isa::avx512>();
  }
#elif defined(__aarch64__)
  if (isa == Isa::neon) return kernels_of<Table, Isa::neon>();
  if constexpr (!basic_kernels) {
    if (isa == Isa::neon_base) return kernels_of<Table, Isa::neon_base>();
    if (isa == Isa::neon_i8mm) return kernels_of<Table, Isa::neon_i8mm>();
  }
#endif
  return kernels_of<Table, Isa::scalar>();
}

}  // namespace dunnock::base
