#pragma once

#include <windows.h>

#include <filesystem>
#include <string>
#include <string_view>

// What the sources of this folder share.
namespace dunnock::base {

/// As on other systems, an open file may be read, written, renamed and removed by others.
inline constexpr DWORD share_everything = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

/// The most bytes that one call reads or writes.
inline constexpr std::size_t largest_transfer = std::size_t{1} << 30;

/// Throws "cannot ACTION PATH: reason" for an error of the Windows API.
[[noreturn]] void fail_windows(std::string_view action, const std::filesystem::path& path, DWORD code = GetLastError());

HANDLE handle_of(int descriptor);
/// Takes over the handle. `flags` are those of open(2).
int descriptor_for(HANDLE handle, int flags, const std::filesystem::path& path);
bool is_console(HANDLE handle);

/// Both replace what is not a character with U+FFFD.
std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

}  // namespace dunnock::base
