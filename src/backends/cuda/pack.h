#pragma once

#include <cstddef>

#include "backends/cuda/layout.h"
#include "formats/matrix.h"

namespace dunnock::cuda {

/// Refuses a type that has no kernel.
Coding coding_of(formats::TensorType type);

/// Writes the one row of `source`, which is in memory, as row `row` of a group that starts out as zeros.
void pack_row(const formats::Matrix& source, int row, std::byte* group);

}  // namespace dunnock::cuda
