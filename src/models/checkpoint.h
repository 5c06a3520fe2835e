#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "base/json.h"
#include "formats/gguf.h"
#include "formats/tensors.h"
#include "models/modules.h"

namespace dunnock::models {

/// A model's files, opened: a GGUF, or a Hugging Face folder's `config.json` and safetensors.
class Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path path);
  explicit Checkpoint(formats::Gguf file);

  const std::filesystem::path& path() const { return path_; }
  /// Null for a folder.
  const formats::Gguf* gguf() const { return gguf_ ? &*gguf_ : nullptr; }
  /// Null for a GGUF.
  const base::Json& config() const { return config_; }
  /// Empty for a GGUF.
  const Modules& modules() const { return modules_; }
  /// The names of a dense module's tensors start with its folder and a slash.
  const formats::Tensors& tensors() const { return gguf_ ? gguf_->tensors() : safetensors_; }

  /// Whether a folder has this file. A link to nowhere counts, so that reading it fails and no default takes its place.
  bool has_file(std::string_view name) const;
  /// Whether `file` is, under any name, one of the model's own files.
  bool includes(const std::filesystem::path& file) const;

 private:
  std::filesystem::path path_;
  std::optional<formats::Gguf> gguf_;
  base::Json config_;
  Modules modules_;
  formats::Tensors safetensors_;
};

}  // namespace dunnock::models
