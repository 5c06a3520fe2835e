#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "models/describe.h"
#include "models/low_rank.h"
#include "models/named_matrix.h"

// Reads LoRA adapters, from PEFT's folders and from GGUF files.
namespace dunnock::models {

/// What an adapter is checked against. It outlives the model's checkpoint.
struct AdapterBase {
  bool is_gguf = false;
  std::string architecture = {};  ///< As a GGUF names it.
  std::vector<NamedMatrix> matrices = {};
};

AdapterBase adapter_base(const Checkpoint& checkpoint, const Reading& reading);

struct AdapterReading {
  std::vector<LowRank> terms = {};
  std::string id = {};  ///< A hash of their numbers, which does not depend on the kind of the model's checkpoint.
};

/// `scale` multiplies the adapter's own. Throws if the adapter is for another model, or does more than add terms.
AdapterReading read_adapter(const std::filesystem::path& path, float scale, const AdapterBase& base);

}  // namespace dunnock::models
