#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/isa.h"
#include "formats/matrix.h"

namespace dunnock::backends {

/// How to quantize a matrix. See `Matrix::importance`.
struct Encoding {
  formats::TensorType type;
  std::shared_ptr<const std::vector<float>> importance = nullptr;
};

struct Options {
  std::size_t threads = 0;                           ///< 0 is one for each fast core that the process may use.
  std::optional<formats::TensorType> quantize = {};  ///< Rows that are no whole blocks of it stay as stored.
  std::size_t state_budget = 0;                      ///< The most bytes of KV for all sequences. 0 is no limit.
  std::optional<base::Isa> isa = {};                 ///< The CPU's kernel set. By default `base::selected_isa()`.
  /// The most bytes of weights that the CPU holds. It also stays within the memory that is free.
  std::size_t weight_budget = std::numeric_limits<std::size_t>::max();
  /// If set, it chooses for each matrix, and `quantize` is its main type. It is called only while the model is lowered.
  std::function<Encoding(const formats::Matrix&)> recipe = {};
  bool quantize_kv = false;  ///< To 8 bits.
  /// The CPU leaves weights in their file for two passes, once fresh memory has taken this many times as long as
  /// packing.
  double memory_patience = std::numeric_limits<double>::infinity();

  std::size_t thread_count() const;

  /// `ExecutorInfo::arithmetic`, for a backend of this version.
  std::string arithmetic(std::string_view version) const;
};

}  // namespace dunnock::backends
