#include "base/isa.h"

std::vector<dunnock::base::Isa> dunnock::base::supported_isas() { return {Isa::scalar, Isa::DUNNOCK_SET}; }
