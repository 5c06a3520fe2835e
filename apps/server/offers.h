#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/model.h"
#include "server.h"

// From what the user names to the models that a server offers, each with its share of the memory.
namespace dunnock::server {

/// Checks a model, and downloads it if need be. Loading it later reads only those files. The offer's `load` takes the
/// KV budget in place of `options.kv_budget`, and each of `options.lora` is offered on its own.
ModelOffer offer_model(const std::string& source, const LoadOptions& options);

struct MemoryLimits {
  std::size_t available = 0;  ///< All that the process may use of the device that runs the models.
  std::size_t reserved = 0;   ///< For weights that are always loaded, such as a draft model's.
  std::optional<std::size_t> weights = {};
  std::optional<std::size_t> kv = {};
};

/// Gives each offer a KV budget, such that those of any models that are loaded together stay within the limit. Returns
/// the budget for weights.
std::size_t share_memory(std::vector<ModelOffer>& offers, const MemoryLimits& limits);

}  // namespace dunnock::server
