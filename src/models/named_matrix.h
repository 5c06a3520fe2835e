#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "formats/matrix.h"

namespace dunnock::models {

/// A matrix of a model with its names in both kinds of checkpoint, since an adapter of either kind fits a model of
/// either kind.
struct NamedMatrix {
  std::string hf = {};  ///< After any prefix such as "model.".
  std::string gguf = {};
  formats::Matrix matrix = {};
  /// If not empty, the row, or the column, of a folder's matrix that stands in each place of a GGUF's.
  std::vector<std::size_t> row_order = {};
  std::vector<std::size_t> column_order = {};
};

}  // namespace dunnock::models
