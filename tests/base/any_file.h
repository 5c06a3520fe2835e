#pragma once

#include <filesystem>
#include <iterator>

#include "base/file_kind.h"
#include "support/files.h"

namespace dunnock::base {

inline const FileKind any_file = {"a file", [](const std::filesystem::path& /*file*/) { return true; }};

inline std::ptrdiff_t entries(const test::TempDir& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

}  // namespace dunnock::base
