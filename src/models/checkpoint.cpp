#include "models/checkpoint.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/os/input_file.h"
#include "base/text_file.h"
#include "formats/ollama.h"
#include "formats/safetensors.h"

namespace dunnock::models {

Checkpoint::Checkpoint(std::filesystem::path path) : path_(std::move(path)) {
  if (std::error_code ignored; !std::filesystem::is_directory(path_, ignored)) {
    formats::translate_ollama(gguf_.emplace(path_));
    return;
  }
  if (has_file(formats::adapter_config_name) && !has_file(formats::safetensors_name) &&
      !has_file(formats::safetensors_index_name)) {
    fail(ErrorKind::unsupported, "{} is a LoRA adapter, which goes with a model but is none: pass it as --lora",
         path_.string());
  }
  config_ = base::Json::load(path_ / "config.json");
  if (!config_.is_object()) config_.reject("expected an object");
  safetensors_ = formats::open_safetensors(path_);
  modules_ = read_modules(path_);
  for (const DenseModule& dense : modules_.dense) {
    std::vector<formats::Tensor> own =
        formats::open_safetensors(path_ / dense.folder / formats::safetensors_name).all();
    for (formats::Tensor& tensor : own) tensor.name = dense.folder + "/" + tensor.name;
    safetensors_.add(std::move(own));
  }
}

Checkpoint::Checkpoint(formats::Gguf file) : path_(file.path()), gguf_(std::move(file)) {
  formats::translate_ollama(*gguf_);
}

bool Checkpoint::has_file(std::string_view name) const { return base::is_present(path_ / name); }

bool Checkpoint::includes(const std::filesystem::path& file) const {
  std::error_code ignored;
  std::set<std::filesystem::path> own = {gguf_ ? gguf_->path() : path_};
  for (const formats::Tensor& tensor : tensors().all()) own.insert(tensor.file->path());
  for (const auto& entry : std::filesystem::directory_iterator(path_, ignored)) {
    const auto extension = entry.path().extension();
    if (extension == ".json" || extension == ".jinja" || extension == ".safetensors") own.insert(entry.path());
  }
  return std::ranges::any_of(own, [&](const auto& each) { return std::filesystem::equivalent(each, file, ignored); });
}

}  // namespace dunnock::models
