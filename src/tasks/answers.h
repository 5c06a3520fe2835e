#pragma once

#include <cstdint>
#include <span>

#include "base/token_mask.h"
#include "dunnock/executor.h"
#include "dunnock/sampler.h"
#include "tasks/runtime.h"

// What executors and samplers give back is checked here, since users write their own.
namespace dunnock::tasks {

/// Whether a constraint's mask permits `token`, which is in the vocabulary. An empty mask permits all.
inline bool permits(std::span<const std::uint32_t> mask, Token token) {
  return mask.empty() || base::is_allowed(mask, token);
}

/// The whole answer to a query that has been through `forward`. Where the executor handed over logits, the rest is
/// worked out from them. Throws the query's error.
Answer& checked_answer(const Runtime& runtime, Query& query);

/// The same for a query that asked for logits, with `sampler` making the draw.
Answer& sampled_answer(const Runtime& runtime, Query& query, Sampler& sampler, const Draw& draw);

}  // namespace dunnock::tasks
