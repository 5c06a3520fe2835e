#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "backends/cpu/activations.h"
#include "backends/cpu/cpu.h"

namespace dunnock::cpu {

/// Adds the squares of matrices' inputs to their `InputSquares`, if it has any to fill.
class InputLog {
 public:
  explicit InputLog(std::vector<InputSquares>* squares = nullptr) : squares_(squares) {}

  /// For `count` rows of `input`, of which the i-th is `row(i)`.
  template <class Row = std::identity>
  void add(const Weights& weights, backends::WeightRange range, const Activations& input, std::size_t count,
           const Row& row = {}) const {
    for (std::size_t i = range.first; squares_ != nullptr && i < range.first + range.count; ++i) {
      for (std::size_t token = 0; token < count; ++token) add(weights.matrices[i], input, row(token), (*squares_)[i]);
    }
  }

 private:
  static void add(const PackedMatrix& matrix, const Activations& input, std::size_t token, InputSquares& squares) {
    ++squares.tokens;
    squares.sums.resize(matrix.columns);
    for (std::size_t i = 0; i < matrix.columns; ++i) {
      const InputBlock* block = matrix.quantized() ? input.blocks()[token] + i / block_columns : nullptr;
      const double value =
          block != nullptr ? double{block->scale} * block->codes[i % block_columns] : input.floats()[token][i];
      squares.sums[i] += value * value;
    }
  }

  std::vector<InputSquares>* squares_;
};

}  // namespace dunnock::cpu
