#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backends/cuda/device.h"

namespace dunnock::cuda {

/// Copies between the device and any memory of the host, through a pinned buffer. The caller's memory is free again on
/// return, which the runtime does not promise for an asynchronous copy of pageable memory.
class Staging {
 public:
  /// Waits only for the previous upload through this buffer.
  void upload(Stream& stream, void* to, const void* from, std::size_t bytes);

  /// Waits for all of the stream's work.
  void download(Stream& stream, void* to, const void* from, std::size_t bytes);

 private:
  std::byte* idle_buffer(std::size_t bytes);

  std::shared_ptr<std::byte> buffer_;
  std::size_t capacity_ = 0;
  Event uploaded_;  ///< After the buffer, so that its destructor waits before the buffer is released.
};

/// Values that the host makes or reads, with their place on the device.
template <class T>
struct Mirror {
  std::vector<T> host;
  Array<T> device;
  Staging staging;

  int size() const { return static_cast<int>(host.size()); }

  T* upload(Stream& stream) {
    if (host.empty()) return device.data();
    staging.upload(stream, static_cast<void*>(device.reserve(host.size())), static_cast<const void*>(host.data()),
                   host.size() * sizeof(T));
    return device.data();
  }

  void download(Stream& stream) {
    if (!host.empty()) staging.download(stream, host.data(), device.data(), host.size() * sizeof(T));
  }
};

}  // namespace dunnock::cuda
