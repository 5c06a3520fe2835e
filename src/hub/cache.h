#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "hub/progress.h"

namespace dunnock::hub {

/// The files below `folder` that can be read, by their relative paths.
std::vector<std::string> files_in(const std::filesystem::path& folder, bool recursive);

/// One repository's part of huggingface_hub's cache:
///
///     models--OWNER--NAME/blobs/ETAG                 a file's content
///                        /snapshots/COMMIT/FILE      a link to a blob
///                        /refs/BRANCH                holds a commit
///                        /.no_exist/COMMIT/FILE      says that the commit has no such file
///                        /trees/COMMIT.json          lists the commit's files (only read here)
///     .locks/models--OWNER--NAME/ETAG.lock           held while a blob is written
class Cache {
 public:
  explicit Cache(const std::string& repository);

  /// Those that have a folder in the cache.
  static std::vector<std::string> repositories();

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path locks() const { return folder_.parent_path() / ".locks" / folder_.filename(); }

  /// Empty if the cache doesn't know the branch or tag.
  std::string commit_of(const std::string& revision) const;
  /// Each branch and tag, and each commit that none of them names.
  std::vector<std::string> revisions() const;
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  bool is_known_absent(const std::string& commit, const std::string& file) const;

  /// Waits for other processes and threads. The lock is held as long as the result lives.
  std::unique_ptr<base::File> lock(const std::string& etag, Progress& progress) const;
  /// Makes the blob appear in the snapshot.
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;
  void mark_absent(const std::string& commit, const std::string& file) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace dunnock::hub
