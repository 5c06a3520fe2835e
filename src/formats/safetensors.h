#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensors.h"

namespace dunnock::formats {

inline constexpr std::string_view safetensors_name = "model.safetensors";
inline constexpr std::string_view safetensors_index_name = "model.safetensors.index.json";
// The two files of a PEFT adapter.
inline constexpr std::string_view adapter_config_name = "adapter_config.json";
inline constexpr std::string_view adapter_weights_name = "adapter_model.safetensors";

/// Opens one file, or a Hugging Face folder's `model.safetensors`, or else the shards that its index names.
Tensors open_safetensors(const std::filesystem::path& path);

/// The files that an index names, each once. Throws if one would lie outside the index's folder.
std::vector<std::string> shard_names(const std::filesystem::path& index);

/// Whether `name` is a relative path that stays inside the folder that it is appended to.
bool stays_in_folder(std::string_view name);

}  // namespace dunnock::formats
