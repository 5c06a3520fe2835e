#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/os/file.h"
#include "hub/checksum.h"
#include "hub/progress.h"

namespace dunnock::hub {

/// The bytes of a download so far, kept beside their target so that a later run can go on from them.
class PartialFile {
 public:
  /// Takes up what is there, unless that is more than `total`. Throws if the disk has no room for the rest.
  PartialFile(const std::filesystem::path& target, std::uint64_t total, Progress& progress);

  std::uint64_t size() const { return size_; }
  /// `checksum` is either of the two that the Hub states.
  bool has_checksum(std::string_view checksum) const;

  void append(std::string_view bytes);
  void clear();
  /// Moves the file to its target.
  void commit();

 private:
  void count(std::string_view bytes);

  std::filesystem::path target_;
  base::File file_;
  Progress* progress_;
  Digest hash_;
  std::uint64_t size_ = 0;
};

}  // namespace dunnock::hub
