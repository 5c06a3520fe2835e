#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/shared/options.h"
#include "dunnock/adapter.h"
#include "dunnock/executor.h"
#include "models/description.h"
#include "models/low_rank.h"

namespace dunnock::cpu {

using backends::Options;

/// Packs the weights and starts the threads. Embeddings are read in place, so data that no `Matrix::owner` keeps alive
/// must outlive the executor.
std::unique_ptr<Executor> make_executor(const models::Description& model, const Options& options);

/// What one matrix has been multiplied with.
struct InputSquares {
  std::size_t tokens = 0;
  std::vector<double> sums = {};  ///< For each column.
};

/// An executor that adds up the squares of its matrices' inputs. `squares` gets an entry for each of the `Program`'s
/// weights, and must outlive it.
std::unique_ptr<Executor> make_measuring_executor(const models::Description& model, const Options& options,
                                                  std::vector<InputSquares>& squares);

/// Packs terms for the model of an executor from `make_executor`. Safe while the executor runs.
std::shared_ptr<const Adapter> make_adapter(const std::shared_ptr<Executor>& executor,
                                            std::span<const models::LowRank> terms, std::string name, std::string id);

}  // namespace dunnock::cpu
