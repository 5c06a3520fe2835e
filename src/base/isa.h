#pragma once

#include <string_view>
#include <vector>

namespace dunnock::base {

/// A kernel set. Every set gives the same bits as `scalar`.
enum class Isa { scalar, avx2, avx2_vnni, avx512, neon, neon_i8mm };

std::string_view isa_name(Isa isa);

/// The sets that this processor runs, slowest first.
std::vector<Isa> supported_isas();

/// The fastest supported set, or the one that DUNNOCK_ISA names. Throws if the processor lacks that one.
Isa selected_isa();

/// A table of functions. Each compilation of a `kernels/` folder specialises this for its own set.
template <class Table, Isa isa>
const Table& kernels_of();

template <class Table>
const Table& kernels(Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case Isa::avx2:
      return kernels_of<Table, Isa::avx2>();
#endif
    default:
      return kernels_of<Table, Isa::scalar>();
  }
}

}  // namespace dunnock::base
