#include "base/os/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/os/file.h"

namespace dunnock::base {
namespace {

constexpr std::size_t buffer_bytes = 1 << 16;
constexpr std::string_view part_prefix = ".dunnock-";
constexpr std::string_view part_suffix = ".part";

/// Where a link at `path` leads, so that the link stays. The file there need not exist yet.
std::filesystem::path followed(std::filesystem::path path) {
  constexpr int max_links = 40;
  for (int links = 0; links < max_links; ++links) {
    std::error_code no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  std::random_device random;
  return folder_of(path) / fmt::format("{}{:08x}{:08x}{}", part_prefix, random(), random(), part_suffix);
}

/// Opens a file that has no name yet, of which even a kill leaves nothing. Returns -1 where the system has none.
int open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#endif
  return -1;
}

/// Makes a new name outlast a power failure. Not every folder can be opened or synced, and the file is whole anyway.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

void require_kind(const std::filesystem::path& path, FileKind kind) {
  std::error_code absent;
  if (std::filesystem::file_size(path, absent) == 0 || absent || kind.matches(path)) return;
  fail(ErrorKind::io, "{} exists and is not {}, so it is left as it is", path.string(), kind.name);
}

}  // namespace

void remove_abandoned_parts(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  const auto yesterday = fs::file_time_type::clock::now() - std::chrono::hours(24);
  std::error_code unreadable;
  for (fs::directory_iterator entry(folder, unreadable), end; !unreadable && entry != end;
       entry.increment(unreadable)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(part_prefix) || !name.ends_with(part_suffix)) continue;
    std::error_code gone;
    if (entry->last_write_time(gone) < yesterday && !gone) unlink(entry->path().c_str());
  }
}

AtomicFile::AtomicFile(std::filesystem::path path, FileKind kind) : kind_(kind), path_(followed(path)) {
  if (path.empty()) fail(ErrorKind::invalid_argument, "the name of the file to write is empty");
  struct stat old = {};
  // By the name as given, so that the system's rules hold on whose links may be followed, as in /tmp.
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) fail_system("write", path);  // Before the work of filling it.
  // /dev/stdout may lead to a file that has no name.
  if (replaces && (!S_ISREG(old.st_mode) || access(path_.c_str(), F_OK) != 0)) {
    fail(ErrorKind::io, "cannot write {}: not a regular file", path.string());
  }
  require_kind(path, kind);

  int descriptor = open_nameless(folder_of(path_));
  if (descriptor < 0) {
    remove_abandoned_parts(folder_of(path_));
    temporary_ = temporary_beside(path_);
    descriptor = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor < 0) fail_system("write", path);
  }
  file_ = std::make_unique<File>(descriptor, std::move(path));
  if (replaces) fchmod(descriptor, old.st_mode & 0777);  // A private file stays private.
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > buffer_bytes) flush();
  if (bytes.size() > buffer_bytes) {
    file_->write(bytes);
  } else {
    buffer_ += bytes;
  }
  size_ += bytes.size();
}

void AtomicFile::flush() {
  file_->write(buffer_);
  buffer_.clear();
}

void AtomicFile::commit() {
  flush();
  file_->sync();
  require_kind(file_->path(), kind_);  // Another file may have come there during the work.
  if (temporary_.empty()) {
    // A link cannot replace a file, so the new one gets a name of its own first.
    temporary_ = temporary_beside(path_);
    const std::string self = fmt::format("/proc/self/fd/{}", file_->descriptor());
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_system("write", path_);
    }
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_system("write", path_);
  temporary_.clear();
  sync_folder(folder_of(path_));
}

void write_file_atomically(const std::filesystem::path& path, FileKind kind, std::string_view content) {
  AtomicFile file(path, kind);
  file.write(content);
  file.commit();
}

void check_writable(const std::filesystem::path& path, FileKind kind) { const AtomicFile unused(path, kind); }

}  // namespace dunnock::base
