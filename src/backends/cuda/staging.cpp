#include "backends/cuda/staging.h"

#include <algorithm>
#include <cstring>

namespace dunnock::cuda {

void Staging::upload(Stream& stream, void* to, const void* from, std::size_t bytes) {
  std::byte* buffer = idle_buffer(bytes);
  std::memcpy(buffer, from, bytes);
  stream.copy(to, buffer, bytes);
  uploaded_.record(stream);
}

void Staging::download(Stream& stream, void* to, const void* from, std::size_t bytes) {
  std::byte* buffer = idle_buffer(bytes);
  stream.copy(buffer, from, bytes);
  stream.wait();
  std::memcpy(to, buffer, bytes);
}

std::byte* Staging::idle_buffer(std::size_t bytes) {
  uploaded_.wait();
  if (bytes > capacity_) {
    constexpr std::size_t page_bytes = 4096;  // Memory is pinned by the page.
    const std::size_t capacity = std::max({bytes, 2 * capacity_, page_bytes});
    buffer_ = allocate_pinned(capacity);
    capacity_ = capacity;
  }
  return buffer_.get();
}

}  // namespace dunnock::cuda
