#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "base/isa.h"
#include "dunnock/executor.h"
#include "formats/tensor_type.h"
#include "models/description.h"

namespace dunnock::cpu {

struct Options {
  std::size_t threads = 0;                           ///< 0 is one for each fast core that the process may use.
  std::optional<formats::TensorType> quantize = {};  ///< Q8_0 or Q4_0. Rows that are no multiple of 32 stay as stored.
  std::size_t state_budget = 0;                      ///< The most bytes of KV for all sequences. 0 is no limit.
  std::optional<base::Isa> isa = {};                 ///< By default `base::selected_isa()`.
};

/// Packs the weights and starts the threads. Embeddings are read in place, so data that no `Matrix::file` keeps alive
/// must outlive the executor.
std::unique_ptr<Executor> make_executor(const models::Description& model, const Options& options);

}  // namespace dunnock::cpu
