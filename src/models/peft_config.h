#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "text/pattern.h"

namespace dunnock::models {

/// The `adapter_config.json` of a LoRA adapter. An option that would change the results in another way is refused.
class PeftConfig {
 public:
  explicit PeftConfig(const std::filesystem::path& path);

  /// What the adapter says that it was trained on. It may be empty, or a path on another machine.
  std::string_view base_name() const { return json_.get("base_model_name_or_path", ""); }

  /// The factor of a term. `module` is like "model.layers.0.mlp.up_proj".
  double scale(std::string_view module, std::size_t rank) const;

  /// Whether the settings plainly say that the module has a term.
  bool lists(std::string_view module) const;

 private:
  base::Json json_;
  std::vector<std::pair<text::Pattern, double>> alphas_;  ///< The first that matches counts.
};

}  // namespace dunnock::models
