#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/os/file.h"

namespace dunnock::base {

/// A file that grows by records, and that a later run may read and go on with. It is made if need be, and locked
/// against other writers of this kind. A pipe or a device counts as an empty file.
class AppendFile {
 public:
  explicit AppendFile(const std::filesystem::path& path);

  /// Reads on in what the file held when it was opened. Returns 0 at the end.
  std::size_t read(std::span<char> buffer) const;

  /// Keeps the first `size` bytes.
  void cut(std::uint64_t size) const;

  /// Adds all of `record`. If that fails, as on a full disk, it takes off the part that was written.
  void append(std::string_view record) const;

  void sync() const { file_.sync(); }

 private:
  bool regular_;
  File file_;
};

}  // namespace dunnock::base
