#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "base/isa.h"
#include "formats/tensor_type.h"

namespace dunnock::backends {

struct Options {
  std::size_t threads = 0;                           ///< 0 is one for each fast core that the process may use.
  std::optional<formats::TensorType> quantize = {};  ///< Q8_0 or Q4_0. Rows that are no multiple of 32 stay as stored.
  std::size_t state_budget = 0;                      ///< The most bytes of KV for all sequences. 0 is no limit.
  std::optional<base::Isa> isa = {};                 ///< The CPU's kernel set. By default `base::selected_isa()`.
  /// The most bytes of weights that the CPU holds. It also stays within the memory that is free.
  std::size_t weight_budget = std::numeric_limits<std::size_t>::max();

  std::size_t thread_count() const;

  /// `ExecutorInfo::arithmetic`, for a backend of this version.
  std::string arithmetic(std::string_view version) const;
};

}  // namespace dunnock::backends
