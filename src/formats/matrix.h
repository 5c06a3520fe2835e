#pragma once

#include <cstddef>
#include <memory>

#include "formats/tensor_type.h"

namespace dunnock::base {
class MappedFile;
}

namespace dunnock::formats {

/// A checked view of stored weights, with one row for each output.
struct Matrix {
  TensorType type = TensorType::f32;
  std::size_t rows = 0;
  std::size_t columns = 0;
  const std::byte* data = nullptr;  ///< Not necessarily aligned.
  std::size_t stride = 0;           ///< Bytes from one stored line to the next.
  bool transposed = false;          ///< The stored lines are columns, as in GPT-2. Only for F32, F16 and BF16.
  std::shared_ptr<const base::MappedFile> file = nullptr;  ///< Keeps `data` alive. Null if the caller owns it.

  /// Some of the rows: one part of a fused projection.
  Matrix slice(std::size_t first, std::size_t count) const;

  /// Decodes `count` rows into `values`, one after the other.
  void read_rows(std::size_t first, std::size_t count, float* values) const;

  /// Gives the mapped pages of these rows back to the system. They can still be read afterwards.
  void release_rows(std::size_t first, std::size_t count) const;
};

}  // namespace dunnock::formats
