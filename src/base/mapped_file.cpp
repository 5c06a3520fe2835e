#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "base/memory.h"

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
  // A fault maps up to a huge page of the cached file around it, and so brings back what was released before.
  constexpr std::size_t window = std::size_t{2} << 20;
  const auto offset = static_cast<std::size_t>(range.data() - data_);
  const std::size_t begin = offset / window * window;
  const std::size_t end = std::min(size_, round_up(offset + range.size(), window));
  madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

}  // namespace dunnock::base
