#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

namespace dunnock::base {

/// How many threads are worth running: one for each fast physical core that this process may use, within its
/// container's quota.
std::size_t usable_cores();

/// The same for the given Linux processors, reading /sys and /proc under `root`.
std::size_t usable_cores(const std::vector<int>& processors, const std::filesystem::path& root);

/// How many more threads are worth running for long jobs, on efficiency cores.
std::size_t reserve_cores();
std::size_t reserve_cores(const std::vector<int>& processors, const std::filesystem::path& root);

}  // namespace dunnock::base
