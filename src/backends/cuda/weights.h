#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/cuda/kernels.h"
#include "backends/shared/program.h"

namespace dunnock::cuda {

/// Packs a program's weights as they are asked for, and keeps them on the device.
class Weights {
 public:
  Weights(std::span<const backends::Weight> sources, std::size_t threads) : sources_(sources), threads_(threads) {}

  std::size_t matrix_bytes() const { return matrix_bytes_; }

  /// Each matrix is padded to a multiple of rows. Neighbours with one coding become one matrix.
  std::vector<Matrix> joined(backends::WeightRange range, std::size_t multiple = group_rows);

  /// A gate and its partner as one matrix.
  Matrix gated(backends::WeightRange range);

  Norm norm(const models::Norm* norm);
  Rope rope(const std::optional<models::Rope>& rope);

 private:
  /// Where one row on the device comes from. An index past the weight's rows gives zeros.
  struct Row {
    const backends::Weight* weight;
    std::size_t index;
    formats::TensorType type;
  };

  Matrix matrix(const std::vector<Row>& rows);
  const float* floats(const std::vector<float>& values);

  std::span<const backends::Weight> sources_;
  std::size_t threads_;
  std::size_t matrix_bytes_ = 0;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

}  // namespace dunnock::cuda
