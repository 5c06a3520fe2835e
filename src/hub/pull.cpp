#include "hub/pull.h"

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "dunnock/hub.h"
#include "formats/safetensors.h"
#include "hub/cache.h"
#include "hub/checksum.h"
#include "hub/remote.h"
#include "hub/selection.h"
#include "hub/settings.h"
#include "hub/short_names.h"

namespace dunnock {
namespace hub {
namespace {

namespace fs = std::filesystem;

bool is_settings_file(const fs::path& name) { return name.extension() == ".json" || name.extension() == ".jinja"; }

/// Whether a file of settings is still one, whatever was changed in it.
bool is_readable(const fs::path& file, const fs::path& name) {
  if (name.extension() != ".json") return fs::file_size(file) > 0;
  try {
    base::Json::load(file);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Whether the check has passed. A file that it cannot read is left for loading to report.
bool passes(const Vetting::Check& check, const fs::path& file, const std::string& source) {
  try {
    if (check) check(file, source);
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::unsupported) throw;
    return false;
  }
}

/// Brings one commit's files into the cache.
class Puller {
 public:
  Puller(const Cache& cache, const ModelName& name, const PullOptions& options)
      : cache_(&cache), repository_(name.repository), progress_(options), remote_(name.repository, progress_) {}

  void list(const std::string& revision, bool patient) { listing_ = remote_.list(revision, patient); }

  fs::path fetch_model(const ModelName& name, bool tokenizer_only, const Vetting& vetting) {
    std::vector<std::string> files;
    files.reserve(listing_.files.size());
    for (const auto& [file, listed] : listing_.files) files.push_back(file);
    const Selection selection = select(name, files, tokenizer_only);
    const fs::path snapshot = cache_->snapshot(listing_.commit);

    for (const std::string& file : selection.settings) {
      fetch(file);
      if (file == "config.json") passes(vetting.config, snapshot / file, repository_);
    }
    const Vetting::Check check = selection.entry.empty() ? nullptr : vetting.gguf;
    for (const std::string& file : selection.weights) fetch(file, check);
    for (const std::string& file : selection.weights_with_shards(snapshot)) fetch(file);
    for (const std::string& file : selection.towers) fetch(file);
    for (const std::string& file : selection.all_missed(snapshot)) {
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

  /// Whether `file`, the cache's copy of `name`, has neither the Hub's bytes nor a person's edit of them.
  bool is_damaged(const fs::path& file, const std::string& name) {
    const auto listed = listing_.files.find(name);
    if (listed == listing_.files.end() || !fs::exists(file)) return false;
    // Some mirrors list no checksums, but a blob is named by its own.
    std::set<std::string> checksums = {listed->second.blob, fs::canonical(file).filename().string()};
    std::erase_if(checksums, [](const std::string& text) { return !is_hex(text, 40) && !is_hex(text, 64); });
    const auto fits = [&](const std::string& checksum) {
      if (is_hex(checksum, 64)) return sha256_of(file, progress_) == checksum;
      return fs::file_size(file) <= base::max_text_file_bytes && git_id_of(file) == checksum;
    };
    if (checksums.empty() || std::ranges::any_of(checksums, fits)) return false;
    const bool is_edited = is_settings_file(name) && is_readable(file, name) &&
                           fs::file_size(file) != remote_.describe(listing_, name).size;
    return !is_edited;
  }

  /// An edit that leaves the size as it was looks like damage, so settings are set aside and not deleted.
  void discard_if_damaged(const fs::path& file, const std::string& name, const std::string& etag) {
    if (fs::is_symlink(file) || !is_damaged(file, name)) return;
    if (is_settings_file(name)) {
      fs::rename(file, cache_->blob(etag + ".replaced"));
    } else {
      fs::remove(file);
    }
  }

  /// A header's length is not known beforehand, so it is tried each time that the file has doubled.
  void download(const RemoteFile& file, const Vetting::Check& check) {
    const fs::path part = cache_->blob(file.etag + ".incomplete");
    std::uint64_t next_try = 0;
    remote_.download(file, cache_->blob(file.etag), [&](std::uint64_t bytes) {
      if (bytes < next_try) return;
      try {
        const bool passed = passes(check, part, repository_ + ':' + base::printable(file.name));
        next_try = passed ? UINT64_MAX : std::min(2 * bytes, file.size);
      } catch (const Error&) {
        fs::remove(part);  // What is refused is not worth resuming.
        throw;
      }
    });
  }

  void fetch(const std::string& name, const Vetting::Check& check = {}) {
    const fs::path pointer = pointer_to(name);
    if (!fetched_.insert(name).second || (fs::exists(pointer) && !is_damaged(pointer, name))) return;
    const RemoteFile file = remote_.describe(listing_, name);
    const fs::path blob = cache_->blob(file.etag);
    fs::create_directories(blob.parent_path());
    progress_.start(name, file.size);
    // Another program may have fetched or mended it by the time that the lock is free.
    const auto lock = cache_->lock(file.etag, progress_);
    if (std::error_code absent; fs::is_symlink(pointer) && !fs::equivalent(pointer, blob, absent)) fs::remove(pointer);
    discard_if_damaged(pointer, name, file.etag);
    discard_if_damaged(blob, name, file.etag);
    if (!fs::exists(pointer) && !fs::exists(blob)) download(file, check);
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
  std::string repository_;
  Progress progress_;
  Remote remote_;
  Listing listing_;
  std::set<std::string> fetched_;
};

fs::path from_hub(const ModelName& name, const PullOptions& options, const Vetting& vetting) {
  const Cache cache(name.repository);
  const auto copy = find_cached(cache, name, options.tokenizer_only);
  const auto cached_path = [&] { return copy->selection.path_in(cache.snapshot(copy->commit)); };
  if (copy && (is_offline() || (copy->complete && !options.update))) return cached_path();
  const auto advice = [&] { return cache.revisions().empty() ? suggest_cached(name.repository) : std::string(); };
  if (is_offline()) {
    fail(ErrorKind::not_found, "{}{}{} is not in the cache at {}, and HF_HUB_OFFLINE is set{}", name.repository,
         name.tag.empty() ? "" : ":", base::printable(name.tag), cache_folder().string(), advice());
  }

  Puller puller(cache, name, options);
  try {
    puller.list(copy && !options.update ? copy->commit : name.revision, !copy);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::not_found && !copy) fail(error.kind(), "{}{}", error.what(), advice());
    // A cached model needs no network. Only someone who asks for an update hears that the Hub refuses.
    if (!copy || error.kind() == ErrorKind::cancelled || (options.update && error.kind() != ErrorKind::io)) throw;
    return cached_path();
  }
  return puller.fetch_model(name, options.tokenizer_only, vetting);
}

/// A folder with nothing but GGUF files stands for its model.
fs::path from_disk(const fs::path& path) {
  if (!fs::is_directory(path) || fs::exists(path / "config.json")) return path;
  const auto models = without_likely_drafters(gguf_models(files_in(path, false)));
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

fs::path resolve(std::string_view model, const PullOptions& options, const Vetting& vetting) {
  if (model.empty()) fail(ErrorKind::invalid_argument, "the model's name is empty");
  // A converted adapter often lies in the folder that it was made from.
  if (options.adapter && fs::exists(fs::path(model) / formats::adapter_config_name)) return model;
  if (fs::exists(model)) return from_disk(model);
  const std::optional<std::string> full = only_name(model, likely_full_names(model, options.tokenizer_only));
  auto name = parse_model_name(full ? *full : model);
  const std::string shown = base::printable(model, 1000);
  if (!name) {
    const bool bare = model.find('/') == std::string_view::npos && !base::lower_case(model).ends_with(".gguf");
    fail(ErrorKind::not_found, "{}: no such file or folder{}", shown,
         bare ? " (a model on the Hub is owner/name)" + suggest_cached(model) : "");
  }
  if (resembles_path(model, *name)) {
    fail(ErrorKind::not_found, "{0}: no such file or folder (a model of that name on the Hub is hf.co/{0})", shown);
  }
  name->adapter = options.adapter;
  return from_hub(*name, options, vetting);
}

}  // namespace

fs::path pull(std::string_view model, const PullOptions& options, const Vetting& vetting) {
  try {
    return resolve(model, options, vetting);
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::io, "cannot use {}: {}", base::printable(error.path1().string(), 1000), error.code().message());
  }
}

}  // namespace hub

std::string short_name(const std::string& model) {
  std::error_code ignored;
  if (!std::filesystem::exists(model, ignored)) {
    const std::vector<std::string> names = hub::likely_full_names(model, false);
    return names.size() == 1 ? names[0] : model;
  }
  const auto path = std::filesystem::absolute(model).lexically_normal();
  if (!path.has_filename()) return path.parent_path().filename().string();
  return (path.extension() == ".gguf" ? path.stem() : path.filename()).string();
}

}  // namespace dunnock
