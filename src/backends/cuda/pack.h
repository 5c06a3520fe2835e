#pragma once

#include <cstddef>

#include "backends/cuda/layout.h"
#include "formats/matrix.h"

namespace dunnock::cuda {

/// The format that keeps a type's codes as they are. Its scales become F16, and unquantized types become BF16.
Format format_of(formats::TensorType type);

/// Writes one row of `source`, converted to `type`, as row `row` of a group that starts out as zeros. Returns false if
/// a weight that it has to quantize does not fit.
bool pack_row(const formats::Matrix& source, std::size_t source_row, formats::TensorType type, int row,
              std::byte* group);

}  // namespace dunnock::cuda
