#include "base/isa.h"

namespace dunnock::base {

std::vector<Isa> supported_isas() { return {Isa::scalar, Isa::DUNNOCK_SET}; }

}  // namespace dunnock::base
