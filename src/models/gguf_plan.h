#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "formats/matrix.h"

namespace dunnock::models {

/// A model as a GGUF holds it. Reading a model fills this in, so that an architecture needs no code for conversion.
struct GgufPlan {
  using Setting = std::variant<bool, std::uint32_t, float, std::string, std::vector<std::int32_t>>;

  struct Weights {
    std::vector<formats::Matrix> matrices = {};  ///< One, unless they are stacked.
    /// If not empty, the row, or the column, that comes to stand in each place.
    std::vector<std::size_t> row_order = {};
    std::vector<std::size_t> column_order = {};
    bool exact = false;    ///< It stays in F32.
    bool stacked = false;  ///< There is a matrix for each expert, all of one shape.
  };

  struct Tensor {
    std::string name = {};
    std::variant<std::vector<float>, Weights> values = {};
    std::size_t rows = 0;  ///< If not 0, the floats are so many rows.
  };

  std::string architecture = {};
  std::map<std::string, Setting> settings = {};  ///< By their keys after "ARCHITECTURE.".
  std::vector<Tensor> tensors = {};
};

inline std::vector<float> reordered(const std::vector<float>& values, const std::vector<std::size_t>& order) {
  std::vector<float> result(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) result[i] = values[order[i]];
  return result;
}

}  // namespace dunnock::models
