#include "base/os/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

namespace dunnock::base {

std::unique_ptr<File> try_lock(const std::filesystem::path& path) {
  auto file = std::make_unique<File>(path, O_RDWR | O_CREAT);
  if (flock(file->descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) fail_system("lock", path);
    return nullptr;
  }
  // Python's filelock may remove the file as it lets go, and a lock on a file without a name keeps nobody out.
  struct stat opened = {};
  struct stat named = {};
  if (fstat(file->descriptor(), &opened) != 0 || stat(path.c_str(), &named) != 0 || opened.st_ino != named.st_ino) {
    return nullptr;
  }
  return file;
}

}  // namespace dunnock::base
