#include "formats/matrix.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/mapped_file.h"

namespace dunnock::formats {
namespace {

void require_rows(const Matrix& matrix, std::size_t first, std::size_t count) {
  if (first <= matrix.rows && count <= matrix.rows - first) return;
  fail(ErrorKind::invalid_argument, "{} rows from row {} on lie outside a matrix of {}", count, first, matrix.rows);
}

const std::byte* row_start(const Matrix& matrix, std::size_t row) {
  return matrix.data + row * (matrix.transposed ? type_info(matrix.type).block_bytes : matrix.stride);
}

/// Goes tile by tile, so that both the reads and the writes use whole cache lines.
void read_transposed(const Matrix& matrix, std::size_t first, std::size_t count, float* values) {
  constexpr std::size_t side = 32;
  std::array<std::array<float, side>, side> tile = {};
  for (std::size_t row = 0; row < count; row += side) {
    const std::size_t height = std::min(side, count - row);
    const std::byte* start = row_start(matrix, first + row);
    for (std::size_t column = 0; column < matrix.columns; column += side) {
      const std::size_t width = std::min(side, matrix.columns - column);
      for (std::size_t c = 0; c < width; ++c) {
        dequantize(matrix.type, start + (column + c) * matrix.stride, height, tile[c].data());
      }
      for (std::size_t r = 0; r < height; ++r) {
        for (std::size_t c = 0; c < width; ++c) values[(row + r) * matrix.columns + column + c] = tile[c][r];
      }
    }
  }
}

}  // namespace

Matrix Matrix::slice(std::size_t first, std::size_t count) const {
  require_rows(*this, first, count);
  Matrix part = *this;
  part.rows = count;
  part.data = row_start(*this, first);
  return part;
}

void Matrix::read_rows(std::size_t first, std::size_t count, float* values) const {
  require_rows(*this, first, count);
  if (transposed) {
    read_transposed(*this, first, count, values);
    return;
  }
  for (std::size_t row = 0; row < count; ++row) {
    dequantize(type, row_start(*this, first + row), columns, values + row * columns);
  }
}

void Matrix::release_rows(std::size_t first, std::size_t count) const {
  require_rows(*this, first, count);
  if (!file || count == 0 || columns == 0) return;
  if (!transposed) {
    file->release({row_start(*this, first), (count - 1) * stride + stored_bytes(type, columns)});
  } else if (first + count == rows) {
    // Every page holds a part of every row, so all go with the last one.
    file->release({data, (columns - 1) * stride + stored_bytes(type, rows)});
  }
}

}  // namespace dunnock::formats
