#pragma once

#include <span>

#include "dunnock/executor.h"

namespace dunnock::sampling {

/// Fills in `query.answer` from one row of logits. What goes wrong ends up in `Answer::error`.
///
/// Safe from any thread. Once a thread has seen a row of this length, and the answer's vectors have room, it allocates
/// nothing.
void answer(Query& query, std::span<const float> logits) noexcept;
void answer(Query& query, std::span<const Half> logits) noexcept;

}  // namespace dunnock::sampling
