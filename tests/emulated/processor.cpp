#include "base/os/processor.h"

#include "base/isa.h"

namespace dunnock::base {

std::vector<Isa> supported_isas() { return {Isa::scalar, Isa::DUNNOCK_SET}; }

unsigned amd_family() { return 0; }

}  // namespace dunnock::base
