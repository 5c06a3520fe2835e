#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock {

struct PullProgress {
  std::string_view file = {};  ///< Its name in the repository.
  std::uint64_t bytes = 0;     ///< What is on the disk, an earlier attempt's part included.
  std::uint64_t total = 0;     ///< The file's size.
};

struct PullOptions {
  /// Leaves out a Hugging Face model's weights. Of a GGUF model, gets the file that holds the vocabulary.
  bool tokenizer_only = false;
  /// Asks the Hub for a newer revision. Otherwise a model that is whole in the cache is used with no request.
  bool update = false;
  /// Called on the caller's thread several times a second during downloads and waits, and with `bytes == total` when
  /// a file is whole. `total` is 0 during a wait for the Hub. Return false to cancel; a later call resumes.
  std::function<bool(const PullProgress&)> on_progress = {};
  /// Gets a LoRA adapter, also from a repository that has a whole model beside it.
  bool adapter = false;
};

/// Returns the local GGUF file (the first, if it is split) or Hugging Face folder for `model`, and downloads what is
/// missing. `model` is a path, `owner/name`, or `owner/name:Q4_K_M` for one file of a GGUF repository;
/// `owner/name@revision` picks a branch, tag or commit. A model that is in the cache may be named without `owner/`.
/// One of a type that dunnock cannot run is refused before its weights are downloaded.
///
/// The cache is that of huggingface_hub, and so are the variables HF_TOKEN, HF_ENDPOINT, HF_HOME, HF_HUB_CACHE and
/// HF_HUB_OFFLINE.
std::filesystem::path pull(std::string_view model, const PullOptions& options = {});

/// What a model or an adapter is called: its name on the Hub, its folder's, or its file's without `.gguf`.
std::string short_name(const std::string& model);

struct CachedModel {
  std::string name = {};  ///< What to pass to `pull` or `Model::load`.
  std::filesystem::path path = {};
  std::uint64_t bytes = 0;  ///< The size of its weights.
};

/// The models that are whole in the cache, by name.
std::vector<CachedModel> list_models();

struct RemovedModel {
  std::string name = {};  ///< With its owner.
  std::uint64_t freed_bytes = 0;
};

/// Deletes a download: all of `owner/name`, one type of it with `:Q4_K_M`, or one revision with `@revision`. Files
/// that other models in the cache share are kept. A path is refused.
RemovedModel remove_model(std::string_view model);

}  // namespace dunnock
