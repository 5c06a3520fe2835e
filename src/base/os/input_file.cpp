#include "base/os/input_file.h"

#include <algorithm>
#include <utility>

#include "base/checksum.h"
#include "base/fail.h"

namespace dunnock::base {

InputFile::InputFile(const std::filesystem::path& path) : InputFile(open_at_once(path), 0, 0) { has_path_ = true; }

InputFile::InputFile(const std::filesystem::path& path, std::filesystem::path name)
    : InputFile(open_at_once(path), 0, 0) {
  path_ = std::move(name);
}

InputFile::InputFile(std::unique_ptr<File> file, std::uint64_t start, std::uint64_t size)
    : file_(std::move(file)), path_(file_->path()), opened_(status()), last_harmless_change_(opened_.changed) {
  if (start > opened_.size || size > opened_.size - start) {
    fail(ErrorKind::invalid_argument, "{}: an offset of {} and a size of {} lie past the end of a file of {} bytes",
         path_.string(), start, size, opened_.size);
  }
  start_ = start;
  size_ = size == 0 ? opened_.size - start : size;
  samples_ = samples();
}

InputFile::InputFile(std::span<const std::byte> memory, std::filesystem::path name)
    : memory_(memory), path_(std::move(name)), size_(memory.size()) {}

std::int64_t InputFile::stamp() const {
  std::error_code ignored;
  if (has_path_) return std::filesystem::last_write_time(path_, ignored).time_since_epoch().count();
  Hash64 hash;
  hash.update(fmt::format("{} {};", opened_.written, start_));
  hash.update(memory_);
  return static_cast<std::int64_t>(hash.digest());
}

FileStatus InputFile::status() const {
  const FileStatus status = status_of(*file_);
  if (!status.regular) fail(ErrorKind::bad_file, "{} is not a regular file", path().string());
  return status;
}

void InputFile::read(std::size_t offset, std::span<std::byte> bytes) const {
  if (!file_) {
    if (bytes.empty()) return;
    if (offset > size_ || bytes.size() > size_ - offset) fail(ErrorKind::bad_file, "{} is cut short", path_.string());
    std::ranges::copy(memory_.subspan(offset, bytes.size()), bytes.begin());
    return;
  }
  fill(offset, bytes);
  // The system dates a write before it changes any byte, so this check has to come after the read.
  const FileStatus now = status();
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
  while (!bytes.empty()) {
    const std::size_t count = read_at(*file_, start_ + offset, bytes);
    if (count == 0) fail_changed();
    bytes = bytes.subspan(count);
    offset += count;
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
