#include <algorithm>
#include <iterator>
#include <set>

#include "base/fail.h"
#include "base/os/file_calls.h"
#include "base/utf8.h"
#include "dunnock/hub.h"
#include "formats/gguf.h"
#include "hub/cache.h"
#include "hub/names.h"
#include "hub/settings.h"
#include "hub/shared_blobs.h"
#include "hub/short_names.h"

namespace dunnock {
namespace hub {
namespace {

namespace fs = std::filesystem;

/// The files and links at or below `path`. It follows no link.
std::vector<fs::path> leaves_of(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status)) return {};
  if (!fs::is_directory(status)) return {path};
  std::vector<fs::path> leaves;
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    if (!fs::is_directory(entry.symlink_status())) leaves.push_back(entry.path());
  }
  return leaves;
}

bool is_at_or_below(const fs::path& path, const fs::path& top) {
  return std::mismatch(top.begin(), top.end(), path.begin(), path.end()).first == top.end();
}

/// Chooses what to delete of one repository, and deletes nothing until all is chosen and checked.
class Remover {
 public:
  explicit Remover(const std::string& repository)
      : cache_(repository), folder_(fs::weakly_canonical(cache_folder()) / cache_.folder().filename()) {}

  bool has_chosen() const { return !chosen_.empty(); }

  void choose_all() {
    if (fs::exists(fs::symlink_status(folder_))) chosen_ = {folder_};
  }

  /// A commit stays as long as another branch or tag names it.
  void choose_revision(const std::string& revision) {
    const std::string commit = cache_.commit_of(revision);
    if (commit.empty() || !fs::exists(snapshot(commit))) return;
    if (!is_commit(revision) && refs_to(commit).size() > 1) {
      choose(folder_ / "refs" / revision);
    } else {
      choose_commit(commit);
    }
  }

  /// With no revision, the type goes from each one.
  void choose_gguf(const std::string& tag, const std::optional<std::string>& revision) {
    std::set<std::string> commits;
    for (const std::string& each : revision ? std::vector{*revision} : cache_.revisions()) {
      commits.insert(cache_.commit_of(each));
    }
    commits.erase("");
    for (const std::string& commit : commits) choose_gguf_of(commit, tag);
    if (revision && !is_commit(*revision) && has_chosen()) require_only_name(*revision, tag);
  }

  /// Returns the bytes that were freed.
  std::uint64_t remove_chosen() {
    require_no_download();
    if (chosen_[0] != folder_) choose_unused_blobs();
    const std::set<fs::path> going = chosen_leaves();
    require_no_other_user(going);
    std::uint64_t freed = 0;
    std::set<fs::path> shared;
    for (const fs::path& leaf : going) {
      if (fs::is_regular_file(fs::symlink_status(leaf))) freed += fs::file_size(leaf);
      if (const auto content = shared_content(leaf)) shared.insert(*content);
    }
    for (const fs::path& path : chosen_) fs::remove_all(path);
    for (const fs::path& content : shared) freed += free_if_unused(content);
    if (leaves_of(folder_ / "snapshots").empty() && leaves_of(folder_ / "blobs").empty()) fs::remove_all(folder_);
    return freed;
  }

 private:
  fs::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  std::vector<std::string> refs_to(const std::string& commit) const {
    std::vector<std::string> refs = files_in(folder_ / "refs", true);
    std::erase_if(refs, [&](const std::string& ref) { return cache_.commit_of(ref) != commit; });
    return refs;
  }

  /// The names of one commit share its snapshot, so a file cannot go from just one of them.
  void require_only_name(const std::string& revision, const std::string& tag) const {
    const std::string commit = cache_.commit_of(revision);
    for (const std::string& ref : refs_to(commit)) {
      if (ref == revision) continue;
      fail(ErrorKind::invalid_argument,
           "@{} is the same commit as @{}, so nothing was removed: give @{}:{} to remove that type from both",
           base::printable(revision), base::printable(ref), commit, base::printable(tag));
    }
  }

  void choose(const fs::path& path) {
    if (!fs::exists(fs::symlink_status(path))) return;
    if (fs::canonical(path.parent_path()) != path.parent_path()) {
      fail(ErrorKind::io, "{} lies behind a link, and so maybe outside the cache: nothing was removed",
           base::printable(path.string(), 1000));
    }
    chosen_.push_back(path);
  }

  std::set<fs::path> chosen_leaves() const {
    std::set<fs::path> leaves;
    for (const fs::path& path : chosen_) std::ranges::copy(leaves_of(path), std::inserter(leaves, leaves.end()));
    return leaves;
  }

  /// The refs go first, since huggingface_hub takes a ref to nothing for damage.
  void choose_commit(const std::string& commit) {
    for (const std::string& ref : refs_to(commit)) choose(folder_ / "refs" / ref);
    choose(snapshot(commit));
    choose(folder_ / ".no_exist" / commit);
    choose(folder_ / "trees" / (commit + ".json"));
  }

  void choose_gguf_of(const std::string& commit, const std::string& tag) {
    std::vector<std::string> files = files_in(snapshot(commit), true);
    const std::vector<std::string> models = gguf_models(files);
    const std::optional<std::string> model = only_name(tag, pick_gguf(models, tag));
    if (!model) return;
    std::vector<std::string> own = formats::gguf_part_names(*model);
    // An mmproj file serves every type, so it goes with the last of them.
    if (models.size() == 1) std::ranges::copy(mmproj_files(files, *model), std::back_inserter(own));
    std::erase_if(files, [&](const std::string& file) { return std::ranges::count(own, file) != 0; });
    for (const std::string& file : own) choose(snapshot(commit) / file);
    if (files.empty()) choose_commit(commit);
  }

  /// Those that only the chosen files link to. They go last, so that no link is ever left without its blob.
  void choose_unused_blobs() {
    const std::set<fs::path> going = chosen_leaves();
    std::set<fs::path> blobs;
    for (const fs::path& file : going) {
      const std::optional<fs::path> blob = link_target(file);
      if (blob && blob->parent_path() == folder_ / "blobs") blobs.insert(*blob);
    }
    for (const fs::path& file : leaves_of(folder_ / "snapshots")) {
      if (const std::optional<fs::path> blob = link_target(file); blob && !going.contains(file)) blobs.erase(*blob);
    }
    for (const fs::path& blob : blobs) choose(blob);
  }

  /// People link repositories to each other, after a change of name or to save room.
  void require_no_other_user(const std::set<fs::path>& going) const {
    const auto options = fs::directory_options::skip_permission_denied;
    for (const auto& entry : fs::recursive_directory_iterator(folder_.parent_path(), options)) {
      if (std::error_code ignored; going.contains(entry.path()) || !fs::exists(entry.path(), ignored)) continue;
      const std::optional<fs::path> target = link_target(entry.path());
      if (!target) continue;
      for (const fs::path& path : chosen_) {
        if (!is_at_or_below(*target, path)) continue;
        fail(ErrorKind::io, "{} still links to {}: nothing was removed", base::printable(entry.path().string(), 1000),
             base::printable(target->string(), 1000));
      }
    }
  }

  void require_no_download() const {
    for (const std::string& lock : files_in(cache_.locks(), false)) {
      if (!lock.ends_with(".lock") || base::try_lock(cache_.locks() / lock)) continue;
      fail(ErrorKind::io, "another program is downloading into {}: nothing was removed", folder_.string());
    }
  }

  Cache cache_;
  fs::path folder_;  ///< With no link before its last part.
  std::vector<fs::path> chosen_;
};

RemovedModel remove_from_cache(std::string_view model) {
  const std::string shown = base::printable(model, 1000);
  if (std::error_code ignored; fs::exists(model, ignored)) {
    const bool is_name = parse_model_name(model).has_value();
    fail(ErrorKind::invalid_argument, "{} is a file or a folder, and only downloads are removed: {}", shown,
         is_name ? "the one of that name is hf.co/" + shown : "give a name that 'dunnock list' shows");
  }
  // An unfinished download counts here, so that a name is never guessed at for deleting.
  const std::string full = only_name(model, full_names(model)).value_or(std::string(model));
  if (const std::optional<ModelName> name = parse_model_name(full)) {
    const bool names_revision = full.find('@') < full.size() - name->tag.size();
    const auto revision = names_revision ? std::optional(name->revision) : std::nullopt;
    Remover remover(name->repository);
    if (!name->tag.empty()) {
      remover.choose_gguf(name->tag, revision);
    } else if (revision) {
      remover.choose_revision(*revision);
    } else {
      remover.choose_all();
    }
    if (remover.has_chosen()) return {full, remover.remove_chosen()};
  }
  fail(ErrorKind::not_found, "{} is not in the cache at {}{}", shown, cache_folder().string(), suggest_cached(model));
}

}  // namespace
}  // namespace hub

RemovedModel remove_model(std::string_view model) {
  try {
    return hub::remove_from_cache(model);
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::io, "cannot remove {}: {}", base::printable(error.path1().string(), 1000), error.code().message());
  }
}

}  // namespace dunnock
