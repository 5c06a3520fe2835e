#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/cpu/packed_layout.h"
#include "backends/shared/program.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace dunnock::cpu {

/// Weights in the layout of packed_layout.h, with rows of zeros up to a whole group.
struct PackedMatrix {
  formats::TensorType type = formats::TensorType::f32;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t group_bytes = 0;
  std::byte* data = nullptr;
  const float* bias = nullptr;  ///< [rows], or null
  /// Columns whose inputs are zero in the quantized product, and are multiplied in floats.
  std::span<const std::size_t> outliers = {};
  const float* outlier_weights = nullptr;  ///< [groups][the bias, and each of those columns][16]
  models::Bounds input_bounds = {};
  models::Bounds output_bounds = {};

  std::size_t groups() const { return base::divide_up(rows, group_rows); }
  std::size_t bytes() const { return groups() * group_bytes; }
  bool quantized() const { return formats::type_info(type).block_values > 1; }
};

using Matrices = std::span<const PackedMatrix>;

/// A program's matrices, packed. Tables of embeddings stay in the file, since few of their rows are read.
class Weights {
 public:
  Weights(std::span<const backends::Weight> sources, base::ThreadPool& pool);

  Matrices operator[](backends::WeightRange range) const {
    return Matrices(matrices).subspan(range.first, range.count);
  }

  std::vector<PackedMatrix> matrices;
  std::size_t bytes = 0;

 private:
  base::Memory memory_;
  std::vector<std::vector<float>> outlier_weights_;  ///< For each matrix.
};

/// Packs `source` as `target.type` into `target.data`, which is zeroed. Covers `groups` groups from `first` on.
void pack(const formats::Matrix& source, backends::Part part, const PackedMatrix& target, std::size_t first,
          std::size_t groups);

/// The shape of `source` once packed as `type`, with no data yet.
PackedMatrix packed_shape(const formats::Matrix& source, formats::TensorType type);

}  // namespace dunnock::cpu
