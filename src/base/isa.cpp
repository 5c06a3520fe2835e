#include "base/isa.h"

#include <cstdlib>
#include <string>

#include "base/ascii.h"
#include "base/fail.h"

namespace dunnock::base {

std::string_view isa_name(Isa isa) {
  constexpr std::string_view names[] = {"scalar", "avx2", "avx2_vnni", "avx512", "neon_base", "neon", "neon_i8mm"};
  return names[static_cast<int>(isa)];
}

Isa selected_isa() {
  const std::vector<Isa> sets = supported_isas();
  const char* forced = std::getenv("DUNNOCK_ISA");
  if (forced == nullptr || *forced == '\0') return sets.back();
  std::string names;
  for (const Isa isa : sets) {
    const std::string name(isa_name(isa));
    if (name == lower_case(forced)) return isa;
    names += (names.empty() ? "" : ", ") + name;
  }
  fail(ErrorKind::unsupported, "DUNNOCK_ISA asks for '{}', but this processor runs only {}", forced, names);
}

}  // namespace dunnock::base
