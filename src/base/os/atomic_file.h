#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/file_kind.h"

namespace dunnock::base {

class File;

/// Writes a file that appears whole or not at all. Until `commit` returns, an older file at the path stays as it was;
/// without it, nothing is left behind. A link at the path is followed. An older file must be empty or of this `kind`.
class AtomicFile {
 public:
  AtomicFile(std::filesystem::path path, FileKind kind);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Small writes are buffered.
  void write(std::string_view bytes);
  void write(std::span<const std::byte> bytes) { write({reinterpret_cast<const char*>(bytes.data()), bytes.size()}); }
  /// The bytes written so far.
  std::uint64_t size() const { return size_; }

  void commit();

 private:
  void flush();

  FileKind kind_;
  std::filesystem::path path_;
  std::filesystem::path temporary_;  ///< Empty while the file has no name.
  std::unique_ptr<File> file_;
  std::string buffer_;
  std::uint64_t size_ = 0;
};

void write_file_atomically(const std::filesystem::path& path, FileKind kind, std::string_view content);

/// Throws what opening an AtomicFile would, so that a caller learns it before long work.
void check_writable(const std::filesystem::path& path, FileKind kind);

/// Where the file system has no nameless files, as on NFS, a kill leaves the part that was written. Removes such parts
/// once they are a day old. AtomicFile calls it there.
void remove_abandoned_parts(const std::filesystem::path& folder);

}  // namespace dunnock::base
