#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/isa.h"
#include "formats/matrix.h"

namespace dunnock::backends {

struct Options {
  std::size_t threads = 0;                           ///< 0 is one for each fast core that the process may use.
  std::optional<formats::TensorType> quantize = {};  ///< Q8_0 or Q4_0. Rows that are no multiple of 32 stay as stored.
  std::size_t state_budget = 0;                      ///< The most bytes of KV for all sequences. 0 is no limit.
  std::optional<base::Isa> isa = {};                 ///< The CPU's kernel set. By default `base::selected_isa()`.

  std::size_t thread_count() const;

  /// The type in which a layer's matrix is kept.
  formats::TensorType layer_type(const formats::Matrix& matrix) const;

  /// The head suffers most from coarse steps, so it goes no lower than Q8_0 unless it was stored so.
  formats::TensorType head_type(const formats::Matrix& matrix) const;

  /// `ExecutorInfo::arithmetic`, for a backend of this version.
  std::string arithmetic(std::string_view version) const;
};

}  // namespace dunnock::backends
