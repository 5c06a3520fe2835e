#pragma once

#include <filesystem>
#include <memory>

#include "base/os/file.h"

namespace dunnock::base {

/// Locks a file, which it makes if need be, against other threads and processes for as long as the result lives.
/// Null if another holds the lock.
std::unique_ptr<File> try_lock(const std::filesystem::path& path);

}  // namespace dunnock::base
