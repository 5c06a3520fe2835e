#include "base/os/append_file.h"

#include <fcntl.h>

#include "base/fail.h"
#include "base/os/file_calls.h"

namespace dunnock::base {

// A pipe that is also open for reading would never tell that its reader has gone.
AppendFile::AppendFile(const std::filesystem::path& path)
    : regular_(!is_stream(path)), file_(path, regular_ ? O_RDWR | O_CREAT | O_APPEND : O_WRONLY) {
  if (regular_ && !lock_for_appending(file_)) {
    fail(ErrorKind::io, "{} is being written by another run", path.string());
  }
}

std::size_t AppendFile::read(std::span<char> buffer) const { return regular_ ? file_.read(buffer) : 0; }

void AppendFile::cut(std::uint64_t size) const {
  if (regular_ && file_.size() > size) resize(file_, size);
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
