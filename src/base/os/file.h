#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <system_error>

namespace dunnock::base {

/// Throws "cannot ACTION PATH: reason" for the current `errno`.
[[noreturn]] void fail_system(std::string_view action, const std::filesystem::path& path);

/// Writes all the bytes, and waits for room if need be.
std::error_code write_all(int descriptor, std::string_view bytes);

/// An open file descriptor. Every failure is an error that names the file.
class File {
 public:
  static File for_reading(std::filesystem::path path);
  /// Makes the file if need be. Reading starts at its beginning, and every write goes to its end.
  static File for_appending(std::filesystem::path path);
  static File standard_input();
  /// A copy of a file that the caller has open. On Windows, `descriptor` is a HANDLE.
  static std::unique_ptr<File> duplicate(std::intptr_t descriptor, std::filesystem::path name);

  /// `flags` are those of open(2).
  File(std::filesystem::path path, int flags);
  /// Takes over `descriptor`.
  File(int descriptor, std::filesystem::path path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const;

  /// Waits up to `time` for bytes or the end, and says whether either came.
  bool await_input(std::chrono::milliseconds time) const;
  /// Returns the number of bytes read, and 0 at the end.
  std::size_t read(std::span<char> buffer) const;
  void write(std::string_view bytes) const;
  /// Waits until what was written is on the disk.
  void sync() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace dunnock::base
