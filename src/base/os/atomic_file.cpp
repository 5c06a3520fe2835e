#include "base/os/atomic_file.h"

#include <chrono>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/os/file.h"
#include "base/os/part_file.h"

namespace dunnock::base {
namespace {

constexpr std::size_t buffer_bytes = 1 << 16;
constexpr std::string_view part_prefix = ".dunnock-";
constexpr std::string_view part_suffix = ".part";

void require_kind(const std::filesystem::path& path, FileKind kind) {
  std::error_code absent;
  if (std::filesystem::file_size(path, absent) == 0 || absent || kind.matches(path)) return;
  fail(ErrorKind::io, "{} exists and is not {}, so it is left as it is", path.string(), kind.name);
}

}  // namespace

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  std::random_device random;
  return folder_of(path) / fmt::format("{}{:08x}{:08x}{}", part_prefix, random(), random(), part_suffix);
}

void remove_abandoned_parts(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  const auto yesterday = fs::file_time_type::clock::now() - std::chrono::hours(24);
  std::error_code unreadable;
  for (fs::directory_iterator entry(folder, unreadable), end; !unreadable && entry != end;
       entry.increment(unreadable)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(part_prefix) || !name.ends_with(part_suffix)) continue;
    std::error_code gone;
    if (entry->last_write_time(gone) < yesterday && !gone) fs::remove(entry->path(), gone);
  }
}

AtomicFile::AtomicFile(std::filesystem::path path, FileKind kind) : kind_(kind) {
  if (path.empty()) fail(ErrorKind::invalid_argument, "the name of the file to write is empty");
  path_ = target_of(path);  // It throws before the work of filling the file.
  require_kind(path, kind);
  Part part = open_part(path_, path);
  temporary_ = std::move(part.name);
  file_ = std::make_unique<File>(part.descriptor, std::move(path));
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (!temporary_.empty()) std::filesystem::remove(temporary_, ignored);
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
  put_in_place(*file_, temporary_, path_);
  temporary_.clear();
}

void write_file_atomically(const std::filesystem::path& path, FileKind kind, std::string_view content) {
  AtomicFile file(path, kind);
  file.write(content);
  file.commit();
}

void check_writable(const std::filesystem::path& path, FileKind kind) { const AtomicFile unused(path, kind); }

}  // namespace dunnock::base
