#pragma once

#include <vector>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/context.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

/// Scores each target as a continuation of `context`. That keeps its tokens, though more of them may get computed.
std::vector<Score> score(const Runtime& runtime, Context& context, const std::vector<Input>& targets,
                         const ScoreOptions& options, const Cancelled& cancelled);

}  // namespace dunnock::tasks
