#include "base/os/file_calls.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/os/windows/system.h"

namespace dunnock::base {
namespace {

OVERLAPPED at_offset(std::uint64_t offset) {
  OVERLAPPED place = {};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

/// Windows counts in units of 100 ns. The result wraps around, which does no harm to a test for equality.
std::int64_t in_nanoseconds(LARGE_INTEGER time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.QuadPart) * 100);
}

}  // namespace

FileStatus status_of(const File& file) {
  HANDLE handle = handle_of(file.descriptor());
  if (GetFileType(handle) != FILE_TYPE_DISK) return {};
  FILE_BASIC_INFO dates = {};
  FILE_STANDARD_INFO sizes = {};
  if (GetFileInformationByHandleEx(handle, FileBasicInfo, &dates, sizeof dates) == 0 ||
      GetFileInformationByHandleEx(handle, FileStandardInfo, &sizes, sizeof sizes) == 0) {
    fail_windows("examine", file.path());
  }
  return {sizes.Directory == 0, static_cast<std::size_t>(sizes.EndOfFile.QuadPart), in_nanoseconds(dates.LastWriteTime),
          in_nanoseconds(dates.ChangeTime)};
}

std::unique_ptr<File> open_at_once(const std::filesystem::path& path) { return std::make_unique<File>(path, O_RDONLY); }

std::size_t read_at(const File& file, std::uint64_t offset, std::span<std::byte> bytes) {
  OVERLAPPED place = at_offset(offset);
  DWORD count = 0;
  const auto wanted = static_cast<DWORD>(std::min(bytes.size(), largest_transfer));
  if (ReadFile(handle_of(file.descriptor()), bytes.data(), wanted, &count, &place) == 0 &&
      GetLastError() != ERROR_HANDLE_EOF) {
    fail_windows("read", file.path());
  }
  return count;
}

void resize(const File& file, std::uint64_t size) {
  FILE_END_OF_FILE_INFO end = {};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  if (SetFileInformationByHandle(handle_of(file.descriptor()), FileEndOfFileInfo, &end, sizeof end) == 0) {
    fail_windows("write", file.path());
  }
}

bool lock_for_appending(const File& file) {
  // Nobody else can read a locked byte, so it lies far past the end.
  OVERLAPPED place = at_offset(std::uint64_t{1} << 62);
  constexpr DWORD mode = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
  return LockFileEx(handle_of(file.descriptor()), mode, 0, 1, 0, &place) != 0 || GetLastError() != ERROR_LOCK_VIOLATION;
}

std::unique_ptr<File> try_lock(const std::filesystem::path& path) {
  // Python's filelock removes the file as it lets go. That fails while it is open in this way, so the lock keeps its
  // name.
  HANDLE handle = CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
                              OPEN_ALWAYS, 0, nullptr);
  if (handle == INVALID_HANDLE_VALUE) {
    if (GetLastError() != ERROR_SHARING_VIOLATION) fail_windows("open", path);
    return nullptr;
  }
  auto file = std::make_unique<File>(descriptor_for(handle, O_RDWR, path), path);
  OVERLAPPED first_byte = {};  // The one that filelock locks.
  if (LockFileEx(handle, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &first_byte) != 0) return file;
  if (GetLastError() != ERROR_LOCK_VIOLATION) fail_windows("lock", path);
  return nullptr;
}

bool is_stream(const std::filesystem::path& path) {
  // Devices and pipes have full names such as \\.\NUL. Asking a pipe what it is would use up its connection.
  std::error_code ignored;
  return path == "/dev/stdout" || std::filesystem::absolute(path, ignored).native().starts_with(LR"(\\.\)");
}

bool may_read(const std::filesystem::path& path) { return _waccess(path.c_str(), R_OK) == 0; }

bool is_ordinary_name(std::string_view name) {
  // Windows drops dots and spaces from a name's end, and a colon marks a drive or a stream.
  if (name.empty() || name.ends_with('.') || name.ends_with(' ') || name.find(':') != std::string_view::npos) {
    return false;
  }
  constexpr auto devices = std::to_array<std::string_view>({"con", "prn", "aux", "nul", "conin$", "conout$"});
  constexpr auto port_numbers =
      std::to_array<std::string_view>({"1", "2", "3", "4", "5", "6", "7", "8", "9", "¹", "²", "³"});
  std::string stem = lower_case(name.substr(0, name.find('.')));
  stem.erase(stem.find_last_not_of(' ') + 1);
  if (stem.starts_with("com") || stem.starts_with("lpt")) return std::ranges::count(port_numbers, stem.substr(3)) == 0;
  return std::ranges::count(devices, stem) == 0;
}

}  // namespace dunnock::base
