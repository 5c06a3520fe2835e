#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "base/os/file.h"

// The lesser calls on files and paths, which posix/ and windows/ each supply.
namespace dunnock::base {

struct FileStatus {
  bool regular;
  std::size_t size;
  std::int64_t written;  ///< In nanoseconds.
  std::int64_t changed;  ///< Also by a new name, link or permission. No program can set it back.
};

FileStatus status_of(const File& file);

/// For reading. It does not wait for a pipe's writer.
std::unique_ptr<File> open_at_once(const std::filesystem::path& path);

/// From any thread. Returns the number of bytes read, and 0 at the end.
std::size_t read_at(const File& file, std::uint64_t offset, std::span<std::byte> bytes);

void resize(const File& file, std::uint64_t size);

/// False if another has this lock. Some file systems have no locks, which is no reason to refuse them.
bool lock_for_appending(const File& file);

/// Locks a file, which it makes if need be, against other threads and processes for as long as the result lives.
/// Null if another holds the lock.
std::unique_ptr<File> try_lock(const std::filesystem::path& path);

/// Whether the path names a pipe or a device.
bool is_stream(const std::filesystem::path& path);

bool may_read(const std::filesystem::path& path);

/// Whether the system takes this step of a path for the name of a file in a folder, and not for a drive or a device.
bool is_ordinary_name(std::string_view name);

}  // namespace dunnock::base
