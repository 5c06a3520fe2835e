#pragma once

#include <cstddef>
#include <filesystem>

namespace dunnock::base {

/// The bytes that this process may use: the least of the machine's memory, the limits of its control groups (a
/// container's, or systemd's MemoryMax=), and what `ulimit -v` and `ulimit -d` leave beside all that it has mapped.
/// /proc and /sys are read under `root`.
std::size_t available_memory(const std::filesystem::path& root = "/");

/// How much of that is still to be had: neither this process nor another holds it, unless as a cache of files.
std::size_t free_memory(const std::filesystem::path& root = "/");

/// The most memory that this process has held at once, in bytes.
std::size_t peak_resident_memory();

}  // namespace dunnock::base
