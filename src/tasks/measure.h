#pragma once

#include <span>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/runtime.h"

// A model's quality and speed, measured with the three tasks. See Model for what each does.
namespace dunnock::tasks {

Perplexity perplexity(const Runtime& runtime, std::span<const Token> tokens, const PerplexityOptions& options);

BenchmarkResult benchmark(const Runtime& runtime, const BenchmarkOptions& options);

}  // namespace dunnock::tasks
