#pragma once

#include <filesystem>
#include <vector>

namespace dunnock::base {

/// The folders of this process's Linux control groups, of version 1 or 2, and of all the groups above them. A limit in
/// any of them holds for the process. /proc and /sys are read under `root`.
std::vector<std::filesystem::path> control_groups(const std::filesystem::path& root);

}  // namespace dunnock::base
