#include "base/isa.h"

#include <cstdlib>

#include "base/fail.h"

namespace dunnock::base {

std::string_view isa_name(Isa isa) {
  constexpr std::string_view names[] = {"scalar", "avx2", "avx2_vnni", "avx512", "neon", "neon_i8mm"};
  return names[static_cast<int>(isa)];
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> sets = {Isa::scalar};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(Isa::avx2);
#endif
  return sets;
}

Isa selected_isa() {
  const std::vector<Isa> sets = supported_isas();
  const char* forced = std::getenv("DUNNOCK_ISA");
  if (forced == nullptr || *forced == '\0') return sets.back();
  for (const Isa isa : sets) {
    if (isa_name(isa) == forced) return isa;
  }
  fail(ErrorKind::unsupported, "DUNNOCK_ISA asks for '{}', which is not a kernel set that this processor runs", forced);
}

}  // namespace dunnock::base
