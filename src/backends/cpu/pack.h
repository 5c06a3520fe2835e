#pragma once

#include <cstddef>

#include "formats/tensor_type.h"

namespace dunnock::cpu {

/// Lays out one group of stored rows, `stride` bytes apart, as packed_layout.h describes. The lanes past `rows` get
/// values of zero.
void pack_group(formats::TensorType type, const std::byte* stored, std::size_t stride, std::size_t rows,
                std::size_t columns, std::byte* packed);

}  // namespace dunnock::cpu
