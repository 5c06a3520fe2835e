#include "base/os/windows/system.h"

#include <fcntl.h>
#include <io.h>

#include <cerrno>
#include <system_error>

#include "base/fail.h"
#include "base/os/file.h"

namespace dunnock::base {

void fail_windows(std::string_view action, const std::filesystem::path& path, DWORD code) {
  if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND) {
    errno = ENOENT;
    fail_system(action, path);
  }
  const bool bad_name = code == ERROR_INVALID_NAME || code == ERROR_FILENAME_EXCED_RANGE;
  fail(ErrorKind::io, "cannot {} {}: {}", action, path.string(),
       bad_name ? "the name is too long, or has a character that Windows forbids"
                : std::system_category().message(static_cast<int>(code)));
}

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)); }

int descriptor_for(HANDLE handle, int flags, const std::filesystem::path& path) {
  const int descriptor = _open_osfhandle(reinterpret_cast<std::intptr_t>(handle), (flags & O_APPEND) | O_NOINHERIT);
  if (descriptor >= 0) return descriptor;
  CloseHandle(handle);
  fail_system("open", path);
}

bool is_console(HANDLE handle) {
  DWORD mode = 0;
  return GetFileType(handle) == FILE_TYPE_CHAR && GetConsoleMode(handle, &mode) != 0;
}

std::wstring to_utf16(std::string_view text) {
  const auto size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  const auto size = static_cast<int>(text.size());
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), size, narrow.data(), 3 * size, nullptr, nullptr));
  return narrow;
}

}  // namespace dunnock::base
