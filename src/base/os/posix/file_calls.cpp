#include "base/os/file_calls.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace dunnock::base {
namespace {

std::int64_t in_nanoseconds(const timespec& time) {
  // Unsigned, since a date after 2262 wraps around.
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                   static_cast<std::uint64_t>(time.tv_nsec));
}

}  // namespace

FileStatus status_of(const File& file) {
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0) fail_system("examine", file.path());
  const auto size = static_cast<std::size_t>(status.st_size);
#if defined(__APPLE__)
  return {S_ISREG(status.st_mode), size, in_nanoseconds(status.st_mtimespec), in_nanoseconds(status.st_ctimespec)};
#else
  return {S_ISREG(status.st_mode), size, in_nanoseconds(status.st_mtim), in_nanoseconds(status.st_ctim)};
#endif
}

std::unique_ptr<File> open_at_once(const std::filesystem::path& path) {
  return std::make_unique<File>(path, O_RDONLY | O_NONBLOCK);
}

std::size_t read_at(const File& file, std::uint64_t offset, std::span<std::byte> bytes) {
  constexpr std::size_t largest_read = std::size_t{1} << 30;  // macOS refuses more than 2 GiB.
  while (true) {
    const ssize_t count =
        pread(file.descriptor(), bytes.data(), std::min(bytes.size(), largest_read), static_cast<off_t>(offset));
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) fail_system("read", file.path());
  }
}

void resize(const File& file, std::uint64_t size) {
  if (ftruncate(file.descriptor(), static_cast<off_t>(size)) != 0) fail_system("write", file.path());
}

bool lock_for_appending(const File& file) {
  return flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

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

bool is_stream(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_other(path, ignored);
}

bool may_read(const std::filesystem::path& path) { return access(path.c_str(), R_OK) == 0; }

bool is_ordinary_name(std::string_view name) { return !name.empty() && name != "." && name != ".."; }

}  // namespace dunnock::base
