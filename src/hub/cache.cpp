#include "hub/cache.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json.h"
#include "base/os/atomic_file.h"
#include "base/os/file_calls.h"
#include "base/text_file.h"
#include "hub/names.h"
#include "hub/settings.h"

namespace dunnock::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view folder_prefix = "models--";

std::string folder_name(std::string repository) {
  return std::string(folder_prefix) + repository.replace(repository.find('/'), 1, "--");
}

/// Whether a link below `snapshots` leads to the blob.
bool is_linked(const fs::path& blob, const fs::path& snapshots) {
  std::error_code ignored;
  return std::ranges::any_of(files_in(snapshots, true),
                             [&](const std::string& name) { return fs::equivalent(snapshots / name, blob, ignored); });
}

}  // namespace

std::vector<std::string> files_in(const fs::path& folder, bool recursive) {
  std::vector<std::string> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (entry.is_regular_file(ignored)) {
      files.push_back(name);
    } else if (recursive && !entry.is_symlink(ignored)) {
      for (const std::string& below : files_in(entry.path(), true)) files.push_back(name + '/' + below);
    }
  }
  std::sort(files.begin(), files.end());
  return files;
}

Cache::Cache(const std::string& repository) : folder_(cache_folder() / folder_name(repository)) {
  if (fs::exists(folder_)) return;
  // The Hub ignores the letter case of names.
  for (const std::string& known : repositories()) {
    if (base::lower_case(known) == base::lower_case(repository)) folder_ = cache_folder() / folder_name(known);
  }
}

std::vector<std::string> Cache::repositories() {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(cache_folder(), ignored)) {
    std::string name = entry.path().filename().string();
    const std::size_t dashes = name.find("--", folder_prefix.size());
    if (!name.starts_with(folder_prefix) || dashes == std::string::npos) continue;
    names.push_back(name.replace(dashes, 2, "/").substr(folder_prefix.size()));
  }
  return names;
}

std::string Cache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const fs::path ref = folder_ / "refs" / revision;
  if (!fs::is_regular_file(ref)) return {};
  const std::string commit = base::read_file(ref).substr(0, 40);
  return is_commit(commit) ? commit : "";
}

std::vector<std::string> Cache::revisions() const {
  std::vector<std::string> names = files_in(folder_ / "refs", true);
  std::set<std::string> named;
  for (const std::string& name : names) named.insert(commit_of(name));
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder_ / "snapshots", ignored)) {
    const std::string commit = entry.path().filename().string();
    if (is_commit(commit) && !named.contains(commit)) names.push_back(commit);
  }
  return names;
}

bool Cache::is_known_absent(const std::string& commit, const std::string& file) const {
  if (fs::exists(folder_ / ".no_exist" / commit / file)) return true;
  try {
    return !base::Json::load(folder_ / "trees" / (commit + ".json")).at("files").contains(file);
  } catch (const Error&) {
    return false;  // There is no list, or one of a later format.
  }
}

std::unique_ptr<base::File> Cache::lock(const std::string& etag, Progress& progress) const {
  const fs::path path = locks() / (etag + ".lock");
  fs::create_directories(path.parent_path());
  while (true) {
    if (auto file = base::try_lock(path)) return file;
    std::error_code absent;
    const std::uintmax_t others_bytes = fs::file_size(blob(etag + ".incomplete"), absent);
    if (!absent) progress.set(others_bytes);
    progress.sleep(std::chrono::milliseconds(50));
  }
}

void Cache::link(const std::string& commit, const std::string& file, const std::string& etag) const {
  const fs::path pointer = snapshot(commit) / file;
  if (fs::exists(pointer)) return;
  fs::create_directories(pointer.parent_path());
  if (fs::is_symlink(pointer) && !fs::exists(pointer)) fs::remove(pointer);  // Its blob was deleted.
  std::error_code error;
  fs::create_symlink(blob(etag).lexically_relative(pointer.parent_path()), pointer, error);
  if (!error || fs::exists(pointer)) return;
  // Any other failure, such as a full disk, must leave the blob where an older snapshot may point to it.
  const bool has_no_links = error == std::errc::operation_not_permitted || error == std::errc::not_supported ||
                            error == std::errc::function_not_supported || error == std::errc::permission_denied;
  if (!has_no_links) fail(ErrorKind::io, "cannot write {}: {}", pointer.string(), error.message());
  // On Windows, another program may have had the right to make links.
  if (is_linked(blob(etag), folder_ / "snapshots")) return fs::create_hard_link(blob(etag), pointer);
  fs::rename(blob(etag), pointer);
}

void Cache::mark_absent(const std::string& commit, const std::string& file) const {
  const fs::path mark = folder_ / ".no_exist" / commit / file;
  // Without the mark the Hub is only asked again, so a cache that cannot be written to stays usable.
  std::error_code ignored;
  fs::create_directories(mark.parent_path(), ignored);
  const std::ofstream empty(mark, std::ios::app);
}

void Cache::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path ref = folder_ / "refs" / revision;
  fs::create_directories(ref.parent_path());
  // The cache names this file, and not the user, so a damaged one is replaced too.
  base::write_file_atomically(ref, {"a commit's hash", [](const fs::path& /*file*/) { return true; }}, commit);
}

}  // namespace dunnock::hub
