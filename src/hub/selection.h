#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/names.h"

namespace dunnock::hub {

/// Which of a repository's files make up a model.
struct Selection {
  std::string entry = {};                  ///< The first GGUF file. Empty for a Hugging Face folder.
  std::vector<std::string> settings = {};  ///< A folder's small files.
  std::vector<std::string> weights = {};   ///< GGUF parts, one safetensors file, or an index.
  std::vector<std::string> towers = {};    ///< A GGUF's mmproj file, or the settings of a folder's processor.
  /// Files that would have changed the model or the choice, had they been there.
  std::vector<std::string> missed = {};

  std::filesystem::path path_in(const std::filesystem::path& snapshot) const {
    return entry.empty() ? snapshot : snapshot / entry;
  }
  /// `weights`, and the shards that an index among them names. The index must be in `snapshot`.
  std::vector<std::string> weights_with_shards(const std::filesystem::path& snapshot) const;
  /// `missed`, and for a model with towers the processor's files that it lacks. `settings` must be in `snapshot`.
  std::vector<std::string> all_missed(const std::filesystem::path& snapshot) const;
};

/// Throws, with what there is instead, if `files` have no such model.
Selection select(const ModelName& name, const std::vector<std::string>& files, bool tokenizer_only);

struct CachedCopy {
  std::string commit = {};
  Selection selection = {};
  /// False if the Hub may have more that belongs to it: other programs fetch only the files that they need.
  bool complete = false;
};

/// The model as the cache has it, if all its weights are there.
std::optional<CachedCopy> find_cached(const Cache& cache, const ModelName& name, bool tokenizer_only);

}  // namespace dunnock::hub
