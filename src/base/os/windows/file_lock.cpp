#include "base/os/file_lock.h"

#include <fcntl.h>

#include "base/os/windows/system.h"

namespace dunnock::base {

std::unique_ptr<File> try_lock(const std::filesystem::path& path) {
  // Python's filelock removes the file as it lets go. That fails while it is open in this way, so the lock keeps its
  // name.
  HANDLE handle = CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
                              OPEN_ALWAYS, 0, nullptr);
  if (handle == INVALID_HANDLE_VALUE) {
    if (GetLastError() != ERROR_SHARING_VIOLATION) fail_windows("open", path);
    return nullptr;
  }
  auto file = std::make_unique<File>(descriptor_for(handle, O_RDWR, path), path);
  OVERLAPPED first_byte = {};  // The one that filelock locks.
  if (LockFileEx(handle, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &first_byte) != 0) return file;
  if (GetLastError() != ERROR_LOCK_VIOLATION) fail_windows("lock", path);
  return nullptr;
}

}  // namespace dunnock::base
