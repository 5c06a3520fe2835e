#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "models/checkpoint.h"
#include "models/description.h"
#include "models/gguf_plan.h"
#include "models/named_matrix.h"
#include "models/purpose.h"

namespace dunnock::models {

/// All that reading a checkpoint gives. It is valid while the checkpoint lives.
struct Reading {
  std::string architecture = {};  ///< As the checkpoint names it.
  Description description = {};
  std::size_t longest_context = 0;  ///< The description's, unless a longer one has to be asked for.
  GgufPlan plan = {};
  std::vector<const formats::Tensor*> tensors = {};  ///< Those in use.
  Purpose purpose = {};
  std::vector<NamedMatrix> matrices = {};  ///< Those that an adapter may name.
};

/// Checks the settings, and every tensor's shape against them. `context` is the limit that the user asked for, or 0.
Reading describe(const Checkpoint& checkpoint, std::size_t context = 0);

// These throw what `describe` is sure to refuse, as far as that shows without the weights. Each message starts with
// `source`, or with the name of the header's file.
void require_supported(const base::Json& config, std::string_view source);
void require_supported(const formats::Gguf& header);

}  // namespace dunnock::models
