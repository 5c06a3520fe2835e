#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "dunnock/hub.h"

namespace dunnock::hub {

/// Shown a model's config.json before its weights are downloaded, and a GGUF as its first bytes arrive. Each throws
/// `unsupported` to end the download, with a message that starts with `source`. Any other error says that the file
/// cannot be judged, or not yet.
struct Vetting {
  using Check = std::function<void(const std::filesystem::path& file, const std::string& source)>;

  Check config = {};
  Check gguf = {};
};

/// All of `dunnock::pull` but the knowledge of which models can run.
std::filesystem::path pull(std::string_view model, const PullOptions& options, const Vetting& vetting);

}  // namespace dunnock::hub
