#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/file.h"

namespace dunnock::base {

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  const File file(path_, O_RDONLY | O_NONBLOCK);  // Opening a pipe would wait for its writer.
  if (!std::filesystem::is_regular_file(path_)) fail(ErrorKind::bad_file, "{} is not a regular file", path_.string());
  size_ = file.size();
  if (size_ == 0) return;
  void* address = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (address == MAP_FAILED) fail_system("map", path_);
  data_ = static_cast<std::byte*>(address);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty() || range.data() < data_ || range.data() + range.size() > data_ + size_) return;
  // A fault maps the cached pages around it too, and so brings back the end of a range that was released before.
  const std::size_t window = std::max<std::size_t>(64 << 10, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
  const auto offset = static_cast<std::size_t>(range.data() - data_);
  const std::size_t lead = std::min(offset, reinterpret_cast<std::uintptr_t>(range.data()) % window);
  madvise(data_ + offset - lead, lead + range.size(), MADV_DONTNEED);
}

}  // namespace dunnock::base
