#pragma once

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

/// See `Model::benchmark`.
BenchmarkResult benchmark(const Runtime& runtime, const BenchmarkOptions& options);

}  // namespace dunnock::tasks
