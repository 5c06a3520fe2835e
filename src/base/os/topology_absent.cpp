#include "base/os/topology.h"

namespace dunnock::base {

std::size_t core_cache_bytes() { return 0; }

bool interleave_over_nodes(std::byte* /*start*/, std::size_t /*bytes*/, std::size_t /*threads*/) { return false; }

}  // namespace dunnock::base
