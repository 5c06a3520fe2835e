#include "base/os/file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace dunnock::base {

std::error_code write_all(int descriptor, std::string_view bytes) {
  constexpr std::size_t largest_write = std::size_t{1} << 30;  // macOS refuses more than 2 GiB.
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), std::min(bytes.size(), largest_write));
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd writable = {.fd = descriptor, .events = POLLOUT, .revents = 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return {errno, std::generic_category()};
    }
  }
  return {};
}

File File::standard_input() { return {dup(STDIN_FILENO), "standard input"}; }

std::unique_ptr<File> File::duplicate(std::intptr_t descriptor, std::filesystem::path name) {
  const int copy = std::in_range<int>(descriptor) ? fcntl(static_cast<int>(descriptor), F_DUPFD_CLOEXEC, 0) : -1;
  if (copy >= 0) return std::make_unique<File>(copy, std::move(name));
  if (std::in_range<int>(descriptor) && errno != EBADF) fail_system("open", name);
  fail(ErrorKind::invalid_argument, "{} is not an open file descriptor", descriptor);
}

File::File(std::filesystem::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_system("open", path_);
}

File::~File() { close(descriptor_); }

bool File::await_input(std::chrono::milliseconds time) const {
  pollfd readable = {.fd = descriptor_, .events = POLLIN, .revents = 0};
  return poll(&readable, 1, static_cast<int>(time.count())) > 0;
}

std::size_t File::read(std::span<char> buffer) const {
  while (true) {
    const ssize_t count = ::read(descriptor_, buffer.data(), buffer.size());
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno == EAGAIN) {
      // Another program may have left a pipe or terminal that it shares with us non-blocking.
      await_input(std::chrono::hours(1));
    } else if (errno != EINTR) {
      fail_system("read", path_);
    }
  }
}

void File::sync() const {
  // Devices and some file systems have nothing to wait for.
  if (fsync(descriptor_) != 0 && errno != EINVAL && errno != ENOTSUP) fail_system("write", path_);
}

}  // namespace dunnock::base
