#pragma once

#include <span>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/runtime.h"

// How well a model predicts a text. See Model for what each does.
namespace dunnock::tasks {

Perplexity perplexity(const Runtime& runtime, std::span<const Token> tokens, const PerplexityOptions& options);

Comparison perplexity_against(const Runtime& runtime, const Runtime& reference, std::span<const Token> tokens,
                              const PerplexityOptions& options);

}  // namespace dunnock::tasks
