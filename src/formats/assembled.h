#pragma once

#include <cstddef>

#include "formats/tensors.h"

// Matrices whose files hold them in another arrangement. They are put together as they are read.
namespace dunnock::formats {

/// Rows `first`, `first + 2` and so on of a matrix in a file, where `first` is 0 or 1.
Matrix every_other_row(const Matrix& matrix, std::size_t first);

/// MXFP4 as safetensors hold it: one tensor of bytes with neighbouring codes, and one with a scale for each block.
/// Throws if they are not the bytes of such a matrix.
Matrix mxfp4_matrix(const Tensor& codes, const Tensor& scales, std::size_t rows, std::size_t columns);

}  // namespace dunnock::formats
