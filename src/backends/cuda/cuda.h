#pragma once

#include <cstddef>
#include <memory>

#include "backends/shared/options.h"
#include "dunnock/executor.h"
#include "models/description.h"

namespace dunnock::cuda {

/// Throws if the build has no CUDA, or the machine has no usable GPU.
void require_device();

/// The bytes that are free for weights and KV. Throws as `require_device` does.
std::size_t available_memory();

/// Copies the weights to the first visible GPU. Embeddings are read in place on the host, so data that no
/// `Matrix::owner` keeps alive must outlive the executor.
///
/// Throws as `require_device` does, and where the model has a layer that runs only on the CPU.
std::unique_ptr<Executor> make_executor(const models::Description& model, const backends::Options& options);

}  // namespace dunnock::cuda
