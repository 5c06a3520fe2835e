#pragma once

#include <cstddef>

namespace dunnock::test {

/// How often this thread has called operator new.
std::size_t allocation_count();

}  // namespace dunnock::test
