#pragma once

#include <cstddef>
#include <span>

#include "backends/shared/kv_cache.h"
#include "dunnock/executor.h"

namespace dunnock::cpu {

/// One token on its way through the model. A sequence's slots stand together, in ascending order of position.
struct Slot {
  backends::PagedSequence* sequence = nullptr;
  std::size_t position = 0;
  Token token = 0;
  const float* embedding = nullptr;  ///< Given in place of the token's own.
  std::span<Query> queries = {};
  /// The state of the recurrent layers before this token, and where that after it goes. They may be the same.
  const float* state_before = nullptr;
  float* state_after = nullptr;
};

}  // namespace dunnock::cpu
