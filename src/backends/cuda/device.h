#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

// All that the executor asks of the CUDA runtime. Every failure is an Error.
namespace dunnock::cuda {

/// Checks that there is a GPU which the kernels can run on, and returns its generation: "sm_90".
std::string open_device();

/// Memory on the device, not initialised, if at least `spare` bytes stay free. Releasing it waits for the work that has
/// been queued.
std::shared_ptr<std::byte> allocate(std::size_t bytes, std::size_t spare = 0);

/// Copies in any direction, apart from all streams, and returns when that is done.
void transfer(void* to, const void* from, std::size_t bytes);

/// Work for the device, done in order while the host goes on.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  /// The source is free again on return.
  void upload(void* to, const void* from, std::size_t bytes);

  /// Waits for the result.
  void download(void* to, const void* from, std::size_t bytes);

  void wait();

  /// Records the kernels that `launches` queues, without running them. The result queues them all as one graph.
  std::function<void()> record(const std::function<void()>& launches);

  void* handle() const { return handle_; }

 private:
  void* handle_ = nullptr;
};

/// Working space on the device that grows to the largest size asked of it.
template <class T>
class Array {
 public:
  Array() = default;
  explicit Array(std::size_t count) { reserve(count); }

  /// Room for `count` values. Growing loses the old ones.
  T* reserve(std::size_t count) {
    if (count > capacity_) {
      const std::size_t capacity = count < 2 * capacity_ ? 2 * capacity_ : count;
      memory_ = allocate(capacity * sizeof(T));
      capacity_ = capacity;
    }
    return data();
  }

  T* data() const { return reinterpret_cast<T*>(memory_.get()); }

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
};

/// Values that the host makes or reads, with their place on the device.
template <class T>
struct Mirror {
  std::vector<T> host;
  Array<T> device;

  int size() const { return static_cast<int>(host.size()); }

  T* upload(Stream& stream) {
    if (host.empty()) return device.data();
    stream.upload(static_cast<void*>(device.reserve(host.size())), static_cast<const void*>(host.data()),
                  host.size() * sizeof(T));
    return device.data();
  }

  void download(Stream& stream) {
    if (!host.empty()) stream.download(host.data(), device.data(), host.size() * sizeof(T));
  }
};

}  // namespace dunnock::cuda
