#include "models/checkpoint.h"

#include <utility>

#include "formats/safetensors.h"

namespace dunnock::models {

Checkpoint::Checkpoint(std::filesystem::path path) : path_(std::move(path)) {
  if (std::error_code ignored; !std::filesystem::is_directory(path_, ignored)) {
    gguf_.emplace(path_);
    return;
  }
  config_ = base::Json::load(path_ / "config.json");
  if (!config_.is_object()) config_.reject("expected an object");
  safetensors_ = formats::open_safetensors(path_);
}

}  // namespace dunnock::models
