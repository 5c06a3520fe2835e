#include "formats/matrix.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/fail.h"
#include "base/os/input_file.h"
#include "formats/scale_search.h"

namespace dunnock::formats {
namespace {

void require_rows(const Matrix& matrix, std::size_t first, std::size_t count) {
  if (first <= matrix.rows && count <= matrix.rows - first) return;
  fail(ErrorKind::invalid_argument, "{} rows from row {} on lie outside a matrix of {}", count, first, matrix.rows);
}

std::size_t row_offset(const Matrix& matrix, std::size_t row) {
  return row * (matrix.transposed ? type_info(matrix.type).block_bytes : matrix.stride);
}

/// Goes tile by tile, so that both the reads and the writes use whole cache lines.
void read_transposed(const Matrix& matrix, float* values) {
  constexpr std::size_t side = 32;
  std::array<std::array<float, side>, side> tile = {};
  for (std::size_t row = 0; row < matrix.rows; row += side) {
    const std::size_t height = std::min(side, matrix.rows - row);
    const std::byte* start = matrix.data + row_offset(matrix, row);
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

void Matrix::read_stored(std::size_t position, std::span<std::byte> bytes) const {
  if (assemble) return (*assemble)(position, bytes);
  file->read(position, bytes);
}

Matrix::Place Matrix::place() const {
  const auto number = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  return {number(file.get()), number(assemble.get()), offset + number(data)};
}

std::optional<std::size_t> Matrix::first_row_in(const Matrix& whole) const {
  if (file != whole.file || assemble != whole.assemble || place() < whole.place()) return {};
  const std::size_t row = (place().back() - whole.place().back()) / row_offset(whole, 1);
  return row + rows <= whole.rows ? std::optional(row) : std::nullopt;
}

Matrix Matrix::slice(std::size_t first, std::size_t count) const {
  require_rows(*this, first, count);
  Matrix part = *this;
  part.rows = count;
  if (file) {
    part.offset += row_offset(*this, first);
  } else {
    part.data += row_offset(*this, first);
  }
  return part;
}

void Matrix::read_rows(std::size_t first, std::size_t count, float* values) const {
  const Matrix part = slice(first, count).in_memory();
  if (transposed) {
    read_transposed(part, values);
    return;
  }
  for (std::size_t row = 0; row < count; ++row) {
    dequantize(type, part.data + row * stride, columns, values + row * columns);
  }
}

std::vector<float> Matrix::values() const {
  std::vector<float> all(rows * columns);
  read_rows(0, rows, all.data());
  return all;
}

void Matrix::encode(TensorType target, std::byte* stored) const {
  const Matrix own = in_memory();
  const std::size_t row_bytes = stored_bytes(target, columns);
  if (target == type && !transposed) {
    for (std::size_t row = 0; row < rows; ++row)
      std::copy_n(own.data + row * stride, row_bytes, stored + row * row_bytes);
    return;
  }
  // Few rows at a time, so that their floats stay in the cache, but enough to fill the lanes of a search.
  const std::size_t step = transposed ? 32 : has_scale_search(target) ? BlockSearch::blocks : 1;
  std::vector<float> values(step * columns);
  for (std::size_t row = 0; row < rows; row += step) {
    const std::size_t count = std::min(step, rows - row);
    own.read_rows(row, count, values.data());
    quantize(target, values.data(), count * columns, stored + row * row_bytes,
             importance ? *importance : std::span<const float>());
  }
}

Matrix Matrix::in_memory() const {
  if (!file || rows == 0 || columns == 0) return *this;
  const std::size_t lines = transposed ? columns : rows;
  const std::size_t size = (lines - 1) * stride + stored_bytes(type, transposed ? rows : columns);
  const std::shared_ptr<std::byte[]> bytes(new std::byte[size]);  // Not zeroed.
  read_stored(offset, {bytes.get(), size});
  return {type, rows, columns, bytes.get(), stride, transposed, bytes, nullptr, 0, nullptr, importance};
}

}  // namespace dunnock::formats
