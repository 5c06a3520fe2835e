#include "base/os/append_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/fail.h"

namespace dunnock::base {
namespace {

bool is_regular_or_new(const std::filesystem::path& path) {
  std::error_code ignored;
  return !std::filesystem::is_other(path, ignored);
}

}  // namespace

// A pipe that is also open for reading would never tell that its reader has gone.
AppendFile::AppendFile(const std::filesystem::path& path)
    : regular_(is_regular_or_new(path)), file_(path, regular_ ? O_RDWR | O_CREAT | O_APPEND : O_WRONLY) {
  // Some file systems have no locks, which is no reason to refuse them.
  if (regular_ && flock(file_.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail(ErrorKind::io, "{} is being written by another run", path.string());
  }
}

std::size_t AppendFile::read(std::span<char> buffer) const { return regular_ ? file_.read(buffer) : 0; }

void AppendFile::cut(std::uint64_t size) const {
  if (!regular_ || file_.size() <= size) return;
  if (ftruncate(file_.descriptor(), static_cast<off_t>(size)) != 0) fail_system("write", file_.path());
}

void AppendFile::append(std::string_view record) const {
  const std::uint64_t size = file_.size();
  try {
    file_.write(record);
  } catch (const Error&) {
    cut(size);
    throw;
  }
}

}  // namespace dunnock::base
