#pragma once

#include <filesystem>

#include "base/os/file.h"

// The steps of an AtomicFile that posix/ and windows/ each supply. A part is the new file while it is being written.
namespace dunnock::base {

/// The file that writing to `path` replaces or makes: where a link leads, so that the link stays. Throws if that could
/// not be done.
std::filesystem::path target_of(const std::filesystem::path& path);

struct Part {
  int descriptor;
  std::filesystem::path name;  ///< Empty if it has none yet.
};

/// Makes a part beside `target`, with its permissions. Errors speak of `path`.
Part open_part(const std::filesystem::path& target, const std::filesystem::path& path);

/// Moves the part to `target`. If that fails, `name` is left as what must be removed.
void put_in_place(const File& part, std::filesystem::path& name, const std::filesystem::path& target);

// atomic_file.cpp has these two.
std::filesystem::path folder_of(const std::filesystem::path& path);
std::filesystem::path temporary_beside(const std::filesystem::path& path);

}  // namespace dunnock::base
