#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "dunnock/hub.h"
#include "hub/cache.h"
#include "hub/remote.h"
#include "hub/selection.h"
#include "hub/settings.h"

namespace dunnock {
namespace hub {
namespace {

namespace fs = std::filesystem;

/// Brings one commit's files into the cache.
class Puller {
 public:
  Puller(const Cache& cache, const ModelName& name, const PullOptions& options)
      : cache_(&cache), progress_(options), remote_(name.repository, progress_) {}

  void list(const std::string& revision, bool patient) { listing_ = remote_.list(revision, patient); }

  fs::path fetch_model(const ModelName& name, bool tokenizer_only) {
    std::vector<std::string> files;
    files.reserve(listing_.files.size());
    for (const auto& [file, listed] : listing_.files) files.push_back(file);
    const Selection selection = select(name, files, tokenizer_only);
    const fs::path snapshot = cache_->snapshot(listing_.commit);

    for (const std::string& file : selection.settings) fetch(file);
    for (const std::string& file : selection.weights) fetch(file);
    for (const std::string& file : selection.weights_with_shards(snapshot)) {
      fetch(file);
      if (!is_cut_short(file)) continue;
      discard(file);
      fetch(file);
    }
    for (const std::string& file : selection.missed) {
      if (!listing_.files.contains(file)) cache_->mark_absent(listing_.commit, file);
    }
    keep_unchanged_files();
    // Last, so that an interrupted update leaves the older revision in use.
    cache_->set_commit(name.revision, listing_.commit);
    return selection.path_in(snapshot);
  }

 private:
  fs::path pointer_to(const std::string& name) const {
    if (!is_file_name(name)) {
      fail(ErrorKind::bad_file, "the Hub lists \"{}\", which is not a file in the model's folder",
           base::printable(name));
    }
    return cache_->snapshot(listing_.commit) / name;
  }

  /// Whether the cache has only the start of a large file, as after a copy of the cache that broke off.
  bool is_cut_short(const std::string& name) const {
    const auto listed = listing_.files.find(name);
    if (listed == listing_.files.end() || !is_hex(listed->second.blob, 64)) return false;
    std::error_code absent;
    return fs::file_size(pointer_to(name), absent) < listed->second.size && !absent;
  }

  void discard(const std::string& name) {
    const std::string& etag = listing_.files.at(name).blob;
    const auto lock = cache_->lock(etag, progress_);
    if (!is_cut_short(name)) return;  // Another program has mended it.
    std::error_code unrelated;
    if (fs::equivalent(pointer_to(name), cache_->blob(etag), unrelated)) fs::remove(cache_->blob(etag));
    fs::remove(pointer_to(name));
  }

  void fetch(const std::string& name) {
    const fs::path pointer = pointer_to(name);
    if (fs::exists(pointer)) return;
    const RemoteFile file = remote_.describe(listing_, name);
    const fs::path blob = cache_->blob(file.etag);
    progress_.start(name, file.size);
    const auto lock = cache_->lock(file.etag, progress_);
    if (!fs::exists(pointer) && !fs::exists(blob)) {
      fs::create_directories(blob.parent_path());
      remote_.download(file, blob);
    }
    cache_->link(listing_.commit, name, file.etag);
    progress_.finish();
  }

  /// A branch that moves on must not take away what else was downloaded from it, such as another GGUF type.
  void keep_unchanged_files() const {
    for (const auto& [name, listed] : listing_.files) {
      if (listed.blob.empty() || !is_file_name(name) || !fs::exists(cache_->blob(listed.blob))) continue;
      cache_->link(listing_.commit, name, listed.blob);
    }
  }

  const Cache* cache_;
  Progress progress_;
  Remote remote_;
  Listing listing_;
};

fs::path from_hub(const ModelName& name, const PullOptions& options) {
  const Cache cache(name.repository);
  const auto copy = find_cached(cache, name, options.tokenizer_only);
  const auto cached_path = [&] { return copy->selection.path_in(cache.snapshot(copy->commit)); };
  if (copy && (is_offline() || (copy->complete && !options.update))) return cached_path();
  if (is_offline()) {
    fail(ErrorKind::not_found, "{}{}{} is not in the cache at {}, and HF_HUB_OFFLINE is set", name.repository,
         name.tag.empty() ? "" : ":", base::printable(name.tag), cache_folder().string());
  }

  Puller puller(cache, name, options);
  try {
    puller.list(copy && !options.update ? copy->commit : name.revision, !copy);
  } catch (const Error& error) {
    // A cached model needs no network. Only someone who asks for an update hears that the Hub refuses.
    if (!copy || error.kind() == ErrorKind::cancelled || (options.update && error.kind() != ErrorKind::io)) throw;
    return cached_path();
  }
  return puller.fetch_model(name, options.tokenizer_only);
}

/// A folder with nothing but GGUF files stands for its model.
fs::path from_disk(const fs::path& path) {
  if (!fs::is_directory(path) || fs::exists(path / "config.json")) return path;
  const auto models = gguf_models(files_in(path, false));
  if (models.size() > 1) {
    fail(ErrorKind::invalid_argument, "{} holds {} GGUF models: name one, such as {}", path.string(), models.size(),
         (path / models[0]).string());
  }
  return models.empty() ? path : path / models[0];
}

/// Whether `model`, which has the form owner/name, is more likely a mistyped path.
bool resembles_path(std::string_view model, const ModelName& name) {
  if (model != name.repository || !Cache(name.repository).revisions().empty()) return false;
  const fs::path path = base::lower_case(model);
  return path.extension() == ".gguf" || path.extension() == ".safetensors" ||
         fs::is_directory(fs::path(model).parent_path());
}

fs::path resolve(std::string_view model, const PullOptions& options) {
  if (model.empty()) fail(ErrorKind::invalid_argument, "the model's name is empty");
  if (fs::exists(model)) return from_disk(model);
  const auto name = parse_model_name(model);
  const std::string shown = base::printable(model, 1000);
  if (!name) {
    const bool bare = model.find('/') == std::string_view::npos && !base::lower_case(model).ends_with(".gguf");
    fail(ErrorKind::not_found, "{}: no such file or folder{}", shown,
         bare ? " (a model on the Hub is owner/name)" : "");
  }
  if (resembles_path(model, *name)) {
    fail(ErrorKind::not_found, "{0}: no such file or folder (a model of that name on the Hub is hf.co/{0})", shown);
  }
  return from_hub(*name, options);
}

}  // namespace
}  // namespace hub

std::filesystem::path pull(std::string_view model, const PullOptions& options) {
  try {
    return hub::resolve(model, options);
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::io, "cannot use {}: {}", base::printable(error.path1().string(), 1000), error.code().message());
  }
}

}  // namespace dunnock
