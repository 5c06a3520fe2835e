#include "base/os/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/fail.h"

namespace dunnock::base {
namespace {

std::int64_t nanoseconds(const timespec& time) {
  // Unsigned, since a date after 2262 wraps around.
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                   static_cast<std::uint64_t>(time.tv_nsec));
}

}  // namespace

InputFile::InputFile(std::filesystem::path path)
    : file_(std::move(path), O_RDONLY | O_NONBLOCK),  // Opening a pipe would wait for its writer.
      opened_(status()),
      samples_(samples()),
      last_harmless_change_(opened_.changed) {}

InputFile::Status InputFile::status() const {
  struct stat status = {};
  if (fstat(file_.descriptor(), &status) != 0) fail_system("examine", path());
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::bad_file, "{} is not a regular file", path().string());
  const auto size = static_cast<std::size_t>(status.st_size);
#if defined(__APPLE__)
  return {size, nanoseconds(status.st_mtimespec), nanoseconds(status.st_ctimespec)};
#else
  return {size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
#endif
}

void InputFile::read(std::size_t offset, std::span<std::byte> bytes) const {
  fill(offset, bytes);
  // The system dates a write before it changes any byte, so this check has to come after the read.
  const Status now = status();
  if (now.size != opened_.size || now.written != opened_.written) fail_changed();
  if (now.changed == last_harmless_change_) return;
  // Either the file was renamed, linked or given other permissions, or it was written and its old date put back.
  if (samples() != samples_) fail_changed();
  last_harmless_change_ = now.changed;
}

std::string InputFile::text(std::size_t offset, std::size_t count) const {
  std::string text(std::min(count, size() - std::min(offset, size())), '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void InputFile::fill(std::size_t offset, std::span<std::byte> bytes) const {
  constexpr std::size_t largest_read = std::size_t{1} << 30;  // macOS refuses more than 2 GiB.
  while (!bytes.empty()) {
    const ssize_t count =
        pread(file_.descriptor(), bytes.data(), std::min(bytes.size(), largest_read), static_cast<off_t>(offset));
    if (count == 0) fail_changed();
    if (count > 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(count));
      offset += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      fail_system("read", path());
    }
  }
}

std::string InputFile::samples() const {
  constexpr std::size_t count = 32;
  const std::size_t spacing = size() / count;
  const std::size_t length = std::min<std::size_t>(spacing, 256);
  std::string samples(count * length, '\0');
  for (std::size_t i = 0; i < count; ++i) {
    fill(i * spacing, std::as_writable_bytes(std::span(samples)).subspan(i * length, length));
  }
  return samples;
}

void InputFile::fail_changed() const {
  fail(ErrorKind::io, "{} has changed since it was opened: load it again", path().string());
}

}  // namespace dunnock::base
