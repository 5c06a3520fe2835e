#include "base/os/file.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/fail.h"
#include "base/os/windows/system.h"

namespace dunnock::base {
namespace {

int copy_of(HANDLE handle, const std::filesystem::path& name) {
  HANDLE copy = nullptr;
  if (DuplicateHandle(GetCurrentProcess(), handle, GetCurrentProcess(), &copy, 0, FALSE, DUPLICATE_SAME_ACCESS) == 0) {
    fail_windows("open", name);
  }
  return descriptor_for(copy, 0, name);
}

int open_path(const std::filesystem::path& path, int flags) {
  if (path == "/dev/stdout") return copy_of(GetStdHandle(STD_OUTPUT_HANDLE), path);
  const DWORD access = ((flags & O_WRONLY) != 0 ? 0 : GENERIC_READ) | ((flags & O_ACCMODE) != 0 ? GENERIC_WRITE : 0);
  // Without the last flag a folder could not be opened, and the error would be "access denied".
  HANDLE handle =
      CreateFileW(path.c_str(), access, share_everything, nullptr, (flags & O_CREAT) != 0 ? OPEN_ALWAYS : OPEN_EXISTING,
                  (flags & O_ACCMODE) != 0 ? 0 : FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (handle == INVALID_HANDLE_VALUE) fail_windows("open", path);
  return descriptor_for(handle, flags, path);
}

// A console takes and gives UTF-16. Its code page for bytes belongs to all the programs in it, so it is left alone.
std::error_code write_console(HANDLE console, std::string_view text) {
  const std::wstring wide = to_utf16(text);
  for (std::wstring_view rest = wide; !rest.empty();) {
    DWORD count = 0;
    if (WriteConsoleW(console, rest.data(), static_cast<DWORD>(rest.size()), &count, nullptr) == 0) {
      return {static_cast<int>(GetLastError()), std::system_category()};
    }
    rest.remove_prefix(count);
  }
  return {};
}

std::size_t read_console(HANDLE console, std::span<char> buffer, const std::filesystem::path& name) {
  constexpr wchar_t control_z = 0x1A;
  // A unit of UTF-16 gives up to three bytes.
  std::wstring wide(std::min<std::size_t>(buffer.size() / 3, 1 << 14), L'\0');
  DWORD count = 0;
  if (ReadConsoleW(console, wide.data(), static_cast<DWORD>(wide.size()), &count, nullptr) == 0) {
    fail_windows("read", name);
  }
  wide.resize(count);
  return wide.starts_with(control_z) ? 0 : to_utf8(wide).copy(buffer.data(), buffer.size());
}

}  // namespace

std::error_code write_all(int descriptor, std::string_view bytes) {
  if (is_console(handle_of(descriptor))) return write_console(handle_of(descriptor), bytes);
  while (!bytes.empty()) {
    // The C library's call, since it is the one that knows O_APPEND.
    const int count = _write(descriptor, bytes.data(), static_cast<unsigned>(std::min(bytes.size(), largest_transfer)));
    if (count < 0) {
      const int code = errno;
      const bool reader_left = code == EINVAL && GetFileType(handle_of(descriptor)) == FILE_TYPE_PIPE;
      return {reader_left ? EPIPE : code, std::generic_category()};
    }
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return {};
}

File File::standard_input() { return {copy_of(handle_of(0), "standard input"), "standard input"}; }

std::unique_ptr<File> File::duplicate(std::intptr_t descriptor, std::filesystem::path name) {
  auto* const handle = reinterpret_cast<HANDLE>(descriptor);
  if (descriptor <= 0 || GetFileType(handle) == FILE_TYPE_UNKNOWN) {
    fail(ErrorKind::invalid_argument, "{} is not the handle of an open file", descriptor);
  }
  // A mere copy of the handle would share the caller's position, which every read moves.
  HANDLE reopened = ReOpenFile(handle, GENERIC_READ, share_everything, 0);
  const int copy = reopened == INVALID_HANDLE_VALUE ? copy_of(handle, name) : descriptor_for(reopened, 0, name);
  return std::make_unique<File>(copy, std::move(name));
}

File::File(std::filesystem::path path, int flags) : path_(std::move(path)), descriptor_(open_path(path_, flags)) {}

File::~File() { _close(descriptor_); }

bool File::await_input(std::chrono::milliseconds time) const {
  HANDLE handle = handle_of(descriptor_);
  if (is_console(handle)) return WaitForSingleObject(handle, static_cast<DWORD>(time.count())) != WAIT_TIMEOUT;
  if (GetFileType(handle) != FILE_TYPE_PIPE) return true;
  // No call waits on a pipe that another program has opened, short of reading it.
  const auto deadline = std::chrono::steady_clock::now() + time;
  for (DWORD ready = 0; PeekNamedPipe(handle, nullptr, 0, nullptr, &ready, nullptr) != 0 && ready == 0; Sleep(1)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
  return true;
}

std::size_t File::read(std::span<char> buffer) const {
  HANDLE handle = handle_of(descriptor_);
  if (is_console(handle)) return read_console(handle, buffer, path_);
  const auto wanted = static_cast<DWORD>(std::min(buffer.size(), largest_transfer));
  for (DWORD count = 0; ReadFile(handle, buffer.data(), wanted, &count, nullptr) != 0;) {
    // A pipe passes on a write of no bytes, which is not its end. Only one that has more to give can be peeked at.
    if (count > 0 || wanted == 0 || PeekNamedPipe(handle, nullptr, 0, nullptr, nullptr, nullptr) == 0) return count;
  }
  const DWORD code = GetLastError();
  if (code == ERROR_BROKEN_PIPE) return 0;
  if (std::error_code ignored; std::filesystem::is_directory(path_, ignored)) {
    errno = EISDIR;
    fail_system("read", path_);
  }
  fail_windows("read", path_, code);
}

void File::sync() const {
  HANDLE handle = handle_of(descriptor_);
  if (GetFileType(handle) == FILE_TYPE_DISK && FlushFileBuffers(handle) == 0) fail_windows("write", path_);
}

}  // namespace dunnock::base
