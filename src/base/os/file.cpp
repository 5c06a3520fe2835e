// What a File does in the same way on every system.

#include "base/os/file.h"

#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "base/fail.h"
#include "base/os/file_calls.h"

namespace dunnock::base {

void fail_system(std::string_view action, const std::filesystem::path& path) {
  const int code = errno;
  if (code == ENOENT || code == ENOTDIR) {
    fail(ErrorKind::not_found, "cannot {} {}: no such file or folder", action, path.string());
  }
  fail(ErrorKind::io, "cannot {} {}: {}", action, path.string(), std::generic_category().message(code));
}

File File::for_reading(std::filesystem::path path) { return {std::move(path), O_RDONLY}; }
File File::for_appending(std::filesystem::path path) { return {std::move(path), O_RDWR | O_CREAT | O_APPEND}; }

File::File(int descriptor, std::filesystem::path path) : path_(std::move(path)), descriptor_(descriptor) {}

std::uint64_t File::size() const { return status_of(*this).size; }

void File::write(std::string_view bytes) const {
  if (const std::error_code error = write_all(descriptor_, bytes)) {
    fail(ErrorKind::io, "cannot write {}: {}", path_.string(), error.message());
  }
}

}  // namespace dunnock::base
