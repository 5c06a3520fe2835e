#pragma once

#include <span>

#include "dunnock/options.h"
#include "tasks/context.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

/// Computes every token but the pending one, a chunk at a time. Returns false if it was cancelled on the way.
bool catch_up(const Runtime& runtime, Context& context, const Cancelled& cancelled,
              const std::function<void()>& after_chunk = {});

/// A fork of `context` with `tokens` appended and computed.
Context prefill(const Runtime& runtime, const Context& context, std::span<const Token> tokens, const Progress& progress,
                const Cancelled& cancelled);

}  // namespace dunnock::tasks
