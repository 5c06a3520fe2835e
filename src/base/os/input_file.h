#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "base/os/file.h"
#include "base/os/file_calls.h"

namespace dunnock::base {

/// A regular file that is read in pieces, from any thread. A read gives the bytes that the file had when it was opened,
/// or throws. A mapping cannot promise that: it shows what another program writes, and ends the process with SIGBUS if
/// the file is cut.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  /// A file that errors call `name`.
  InputFile(const std::filesystem::path& path, std::filesystem::path name);
  /// A part of an open file. A size of 0 is all that follows `start`.
  InputFile(std::unique_ptr<File> file, std::uint64_t start, std::uint64_t size);
  /// Bytes that outlive it and never change.
  InputFile(std::span<const std::byte> memory, std::filesystem::path name);

  /// Only a name for errors, unless it was opened by its path alone.
  const std::filesystem::path& path() const { return path_; }
  std::size_t size() const { return size_; }

  /// Differs when the content may: the file's date, or for memory a hash.
  std::int64_t stamp() const;

  /// The range must lie within `size()`.
  void read(std::size_t offset, std::span<std::byte> bytes) const;

  /// Up to `count` bytes, and fewer at the end of the file.
  std::string text(std::size_t offset, std::size_t count) const;

 private:
  FileStatus status() const;
  void fill(std::size_t offset, std::span<std::byte> bytes) const;
  std::string samples() const;
  [[noreturn]] void fail_changed() const;

  std::unique_ptr<File> file_;  ///< Null for memory.
  std::span<const std::byte> memory_;
  std::filesystem::path path_;
  bool has_path_ = false;
  FileStatus opened_ = {};
  std::size_t start_ = 0;
  std::size_t size_ = 0;
  std::string samples_;
  mutable std::atomic<std::int64_t> last_harmless_change_ = 0;
};

}  // namespace dunnock::base
