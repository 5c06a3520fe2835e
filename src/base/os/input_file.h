#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "base/os/file.h"

namespace dunnock::base {

/// A regular file that is read in pieces, from any thread. A read gives the bytes that the file had when it was opened,
/// or throws. A mapping cannot promise that: it shows what another program writes, and ends the process with SIGBUS if
/// the file is cut.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return file_.path(); }
  std::size_t size() const { return opened_.size; }

  /// The range must lie within `size()`.
  void read(std::size_t offset, std::span<std::byte> bytes) const;

  /// Up to `count` bytes, and fewer at the end of the file.
  std::string text(std::size_t offset, std::size_t count) const;

 private:
  struct Status {
    std::size_t size;
    std::int64_t written;  ///< In nanoseconds.
    std::int64_t changed;  ///< Also by a new name, link or permission. No program can set it back.
  };

  Status status() const;
  void fill(std::size_t offset, std::span<std::byte> bytes) const;
  std::string samples() const;
  [[noreturn]] void fail_changed() const;

  File file_;
  Status opened_;
  std::string samples_;
  mutable std::atomic<std::int64_t> last_harmless_change_;
};

}  // namespace dunnock::base
