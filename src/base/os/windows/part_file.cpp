#include "base/os/part_file.h"

#include <fcntl.h>

#include <vector>

#include "base/fail.h"
#include "base/os/atomic_file.h"
#include "base/os/file_calls.h"
#include "base/os/windows/system.h"

namespace dunnock::base {
namespace {

/// Where the links in the path of an existing file lead.
std::filesystem::path final_path(const std::filesystem::path& path) {
  const File file = File::for_reading(path);
  std::wstring name(1 << 15, L'\0');  // The longest path.
  name.resize(GetFinalPathNameByHandleW(handle_of(file.descriptor()), name.data(), static_cast<DWORD>(name.size()), 0));
  if (name.empty()) fail_windows("write", path);
  return name;
}

/// Who may use the file. Empty if it is absent, or its file system keeps no such list.
std::vector<std::byte> access_list(const std::filesystem::path& path) {
  DWORD size = 0;
  GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> list(size);
  if (GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, list.data(), size, &size) == 0) list.clear();
  return list;
}

/// While this is on, closing the file removes it, as even a kill does.
bool remove_on_close(HANDLE file, bool on) {
  FILE_DISPOSITION_INFO disposition = {static_cast<BOOLEAN>(on)};
  return SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof disposition) != 0;
}

}  // namespace

std::filesystem::path target_of(const std::filesystem::path& path) {
  const auto refuse = [&](std::string_view reason) {
    fail(ErrorKind::io, "cannot write {}: {}", path.string(), reason);
  };
  if (is_stream(path)) refuse("not a regular file");
  constexpr std::size_t longest_name = 255;
  if (path.filename().native().size() > longest_name) fail_windows("write", path, ERROR_FILENAME_EXCED_RANGE);
  const DWORD attributes = GetFileAttributesW(path.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES) {
    if (GetLastError() != ERROR_FILE_NOT_FOUND) fail_windows("write", path);
    return path;
  }
  if ((attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) refuse("not a regular file");
  if ((attributes & FILE_ATTRIBUTE_READONLY) != 0) refuse("the file is read-only");
  return (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 ? final_path(path) : path;
}

Part open_part(const std::filesystem::path& target, const std::filesystem::path& path) {
  remove_abandoned_parts(folder_of(target));
  const std::filesystem::path name = temporary_beside(target);
  std::vector<std::byte> access = access_list(target);  // A private file stays private.
  SECURITY_ATTRIBUTES security = {sizeof security, access.empty() ? nullptr : access.data(), FALSE};
  HANDLE handle = CreateFileW(name.c_str(), GENERIC_WRITE | FILE_READ_ATTRIBUTES | DELETE, share_everything, &security,
                              CREATE_NEW, 0, nullptr);
  if (handle == INVALID_HANDLE_VALUE) fail_windows("write", path);
  remove_on_close(handle, true);
  return {descriptor_for(handle, O_WRONLY, path), name};
}

void put_in_place(const File& part, std::filesystem::path& name, const std::filesystem::path& target) {
  if (!remove_on_close(handle_of(part.descriptor()), false)) fail_windows("write", target);
  // An open file cannot be replaced, and virus scanners and indexers open files for a moment.
  constexpr int attempts = 20;
  constexpr DWORD pause_ms = 50;
  for (int attempt = 0; attempt < attempts; ++attempt, Sleep(pause_ms)) {
    if (MoveFileExW(name.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) != 0) return;
    const DWORD code = GetLastError();
    if (code != ERROR_ACCESS_DENIED && code != ERROR_SHARING_VIOLATION) fail_windows("write", target, code);
  }
  fail(ErrorKind::io, "cannot write {}: a program has it open, or you may not replace it", target.string());
}

}  // namespace dunnock::base
