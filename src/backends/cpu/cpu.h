#pragma once

#include <memory>

#include "backends/shared/options.h"
#include "dunnock/executor.h"
#include "models/description.h"

namespace dunnock::cpu {

using backends::Options;

/// Packs the weights and starts the threads. Embeddings are read in place, so data that no `Matrix::owner` keeps alive
/// must outlive the executor.
std::unique_ptr<Executor> make_executor(const models::Description& model, const Options& options);

}  // namespace dunnock::cpu
