#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/file.h"

namespace dunnock::base {
namespace {

constexpr std::size_t buffer_bytes = 1 << 16;

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  std::random_device random;
  return folder_of(path) / fmt::format(".dunnock-{:08x}{:08x}.part", random(), random());
}

/// Opens a file that has no name yet, of which even a kill leaves nothing. Returns -1 where the system has none.
int open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#endif
  return -1;
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat old = {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) fail(ErrorKind::io, "cannot write {}: not a regular file", path_.string());

  int descriptor = open_nameless(folder_of(path_));
  if (descriptor < 0) {
    temporary_ = temporary_beside(path_);
    descriptor = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor < 0) fail_system("write", path_);
  }
  file_ = std::make_unique<File>(descriptor, path_);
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
}

void write_file_atomically(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace dunnock::base
