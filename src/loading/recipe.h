#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "backends/shared/options.h"
#include "dunnock/convert.h"
#include "models/describe.h"

namespace dunnock::loading {

/// How each matrix of a model is stored under one of `quantize`'s types, which name mixtures.
class Recipe {
 public:
  Recipe(const models::Reading& reading, WeightType type);

  /// The type of most matrices.
  formats::TensorType main_type() const { return main_type_; }

  /// The number for GGUF's `general.file_type`.
  std::uint32_t file_type() const { return file_type_; }

  /// For a matrix of the reading, or for some of its rows.
  backends::Encoding operator()(const formats::Matrix& matrix) const;

  /// Sets the weight of each column's error, in the stored matrix that `matrix` is or is part of.
  void weigh(const formats::Matrix& matrix, std::vector<float> importance);

 private:
  struct Entry {
    formats::Matrix matrix;
    backends::Encoding encoding;
  };

  /// Throws if there is none.
  formats::Matrix::Place place_of_entry(const formats::Matrix& matrix) const;

  formats::TensorType main_type_;
  std::uint32_t file_type_;
  std::map<formats::Matrix::Place, Entry> entries_;
};

}  // namespace dunnock::loading
