#include "hub/shared_blobs.h"

#include <chrono>
#include <memory>
#include <string>
#include <thread>

#include "base/os/file_calls.h"
#include "base/text_file.h"
#include "hub/names.h"
#include "hub/settings.h"

namespace dunnock::hub {
namespace {

namespace fs = std::filesystem;

/// Another program may have a folder of that name, and a later layout may have other links.
bool is_known_store(const fs::path& store) {
  const fs::path marker = store / ".huggingface-shared-blobs";
  return fs::is_directory(fs::symlink_status(store)) && fs::is_regular_file(marker) &&
         base::read_text_file(marker) == "1\n";
}

bool holds_link_to(const fs::path& folder, const fs::path& content) {
  if (!fs::is_directory(folder)) return false;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const std::optional<fs::path> target = link_target(entry.path());
    if (target && target->filename() == content.filename()) return true;
  }
  return false;
}

/// Looks at the links themselves, since their list is only a hint. What cannot be read may hold one.
bool may_be_in_use(const fs::path& content) {
  try {
    for (const auto& repository : fs::directory_iterator(cache_folder())) {
      if (repository.path().filename().string().find("--") == std::string::npos) continue;
      if (holds_link_to(repository.path() / "blobs", content)) return true;
      if (holds_link_to(repository.path() / "snapshots", content)) return true;
    }
  } catch (const fs::filesystem_error&) {
    return true;
  }
  return false;
}

}  // namespace

std::optional<fs::path> link_target(const fs::path& link) {
  if (!fs::is_symlink(link)) return std::nullopt;
  const fs::path target = link.parent_path() / fs::read_symlink(link);
  return fs::weakly_canonical(target.parent_path()) / target.filename();
}

std::optional<fs::path> shared_content(const fs::path& blob) {
  std::optional<fs::path> target = link_target(blob);
  if (!target) return std::nullopt;
  const fs::path store = fs::canonical(cache_folder()) / "blobs";
  const std::string hash = target->filename().string();
  const bool is_shared = is_hex(hash, 64) && *target == store / hash.substr(0, 2) / hash &&
                         fs::is_regular_file(fs::symlink_status(*target)) && is_known_store(store);
  return is_shared ? target : std::nullopt;
}

std::uint64_t free_if_unused(const fs::path& content) {
  std::unique_ptr<base::File> lock;
  while (!(lock = base::try_lock(fs::path(content) += ".lock"))) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (!fs::exists(content) || may_be_in_use(content)) return 0;
  const std::uint64_t bytes = fs::file_size(content);
  fs::remove(content);
  fs::remove(fs::path(content) += ".refs");
  return bytes;
}

}  // namespace dunnock::hub
