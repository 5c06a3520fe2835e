#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace dunnock::media {

/// Bytes behind the `read` and `seek` that the libraries for sound call.
struct MemoryFile {
  std::string_view bytes;
  std::int64_t position = 0;

  static MemoryFile& of(void* handle) { return *static_cast<MemoryFile*>(handle); }

  std::int64_t size() const { return static_cast<std::int64_t>(bytes.size()); }

  std::int64_t read(void* out, std::size_t count) {
    const std::size_t copied = bytes.copy(static_cast<char*>(out), count, static_cast<std::size_t>(position));
    position += static_cast<std::int64_t>(copied);
    return static_cast<std::int64_t>(copied);
  }

  std::int64_t seek(std::int64_t offset, int whence) {
    std::int64_t from = 0;
    if (whence == SEEK_CUR) from = position;
    if (whence == SEEK_END) from = size();
    if (offset < -from) return -1;
    position = from + std::min(offset, size() - from);
    return position;
  }
};

}  // namespace dunnock::media
