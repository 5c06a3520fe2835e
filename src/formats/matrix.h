#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "formats/tensor_type.h"

namespace dunnock::base {
class InputFile;
}

namespace dunnock::formats {

/// A checked view of stored weights, with one row for each output.
struct Matrix {
  using Assemble = std::function<void(std::size_t offset, std::span<std::byte> bytes)>;
  using Place = std::array<std::uintptr_t, 3>;

  TensorType type = TensorType::f32;
  std::size_t rows = 0;
  std::size_t columns = 0;
  const std::byte* data = nullptr;  ///< Null if the weights lie in `file`. Not necessarily aligned.
  std::size_t stride = 0;           ///< Bytes from one stored line to the next.
  bool transposed = false;          ///< The stored lines are columns, as in GPT-2. Only for F32, F16 and BF16.
  std::shared_ptr<const void> owner = nullptr;  ///< Keeps `data` alive. Null if the caller owns it.
  std::shared_ptr<const base::InputFile> file = nullptr;
  std::size_t offset = 0;  ///< In `file`.
  /// If set, the weights lie in `file` in another arrangement, and this stands in for reading it.
  std::shared_ptr<const Assemble> assemble = nullptr;
  /// If set, how much each column's error counts when `encode` quantizes.
  std::shared_ptr<const std::vector<float>> importance = nullptr;

  /// Where its first row is stored. A matrix's slices sort after it, and before any matrix that is stored later.
  Place place() const;

  /// Where it starts among the rows of `whole`, if it is a slice of that.
  std::optional<std::size_t> first_row_in(const Matrix& whole) const;

  /// Fills `bytes` with what is stored from `position` on, which counts as `offset` does. For a matrix in a file.
  void read_stored(std::size_t position, std::span<std::byte> bytes) const;

  /// Some of the rows: one part of a fused projection.
  Matrix slice(std::size_t first, std::size_t count) const;

  /// Decodes `count` rows into `values`, one after the other.
  void read_rows(std::size_t first, std::size_t count, float* values) const;

  /// All rows, decoded.
  std::vector<float> values() const;

  /// Writes all rows, one after the other, as `target`: the matrix's own type, or one that `quantize` writes.
  void encode(TensorType target, std::byte* stored) const;

  /// The same matrix with `data`, which is read from the file if need be. For a slice of a transposed matrix, that
  /// reads nearly the whole matrix.
  Matrix in_memory() const;
};

}  // namespace dunnock::formats
