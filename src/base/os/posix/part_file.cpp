#include "base/os/part_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/fail.h"
#include "base/os/atomic_file.h"

namespace dunnock::base {
namespace {

/// The file at the end of the links need not exist yet.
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

}  // namespace

std::filesystem::path target_of(const std::filesystem::path& path) {
  std::filesystem::path target = followed(path);
  struct stat old = {};
  // By the name as given, so that the system's rules hold on whose links may be followed, as in /tmp.
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) fail_system("write", path);
  // /dev/stdout may lead to a file that has no name.
  if (replaces && (!S_ISREG(old.st_mode) || access(target.c_str(), F_OK) != 0)) {
    fail(ErrorKind::io, "cannot write {}: not a regular file", path.string());
  }
  return target;
}

Part open_part(const std::filesystem::path& target, const std::filesystem::path& path) {
  Part part = {.descriptor = open_nameless(folder_of(target)), .name = {}};
  if (part.descriptor < 0) {
    remove_abandoned_parts(folder_of(target));
    part.name = temporary_beside(target);
    part.descriptor = open(part.name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (part.descriptor < 0) fail_system("write", path);
  }
  struct stat old = {};
  if (stat(target.c_str(), &old) == 0) fchmod(part.descriptor, old.st_mode & 0777);  // A private file stays private.
  return part;
}

void put_in_place(const File& part, std::filesystem::path& name, const std::filesystem::path& target) {
  if (name.empty()) {
    // A link cannot replace a file, so the new one gets a name of its own first.
    name = temporary_beside(target);
    const std::string self = fmt::format("/proc/self/fd/{}", part.descriptor());
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_system("write", target);
  }
  if (std::rename(name.c_str(), target.c_str()) != 0) fail_system("write", target);
  sync_folder(folder_of(target));
}

}  // namespace dunnock::base
