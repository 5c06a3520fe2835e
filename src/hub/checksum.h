#pragma once

#include <filesystem>
#include <string>

#include "hub/progress.h"

// The Hub states one of two checksums for a file. Both are in lower-case hexadecimal.
namespace dunnock::hub {

/// For a large file.
std::string sha256_of(const std::filesystem::path& file, Progress& progress);

/// For a small file: the SHA-1 of a header and the content, by which Git knows it.
std::string git_id_of(const std::filesystem::path& file);

}  // namespace dunnock::hub
