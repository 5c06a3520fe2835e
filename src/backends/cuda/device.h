#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

// All that the executor asks of the CUDA runtime. Every failure is an Error.
namespace dunnock::cuda {

/// Checks that there is a GPU which the kernels can run on, and returns its generation: "sm_90".
std::string open_device();

std::size_t free_memory();

/// Memory on the device, not initialised, if at least `spare` bytes stay free. Releasing it waits for the work that has
/// been queued.
std::shared_ptr<std::byte> allocate(std::size_t bytes, std::size_t spare = 0);

/// Memory on the host that a stream can copy from and to. Releasing it does not wait for those copies.
std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes);

/// Copies in any direction, apart from all streams, and returns when that is done.
void transfer(void* to, const void* from, std::size_t bytes);

/// Work for the device, done in order while the host goes on.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  /// Between the device and pinned memory, which is in use until the host has waited for the copy.
  void copy(void* to, const void* from, std::size_t bytes);

  void wait();

  /// Records the kernels that `launches` queues, without running them. The result queues them all as one graph.
  std::function<void()> record(const std::function<void()>& launches);

  void* handle() const { return handle_; }

 private:
  void* handle_ = nullptr;
};

/// A place in a stream's work.
class Event {
 public:
  Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();  ///< Waits.

  /// Moves it to the end of what the stream has queued.
  void record(Stream& stream);

  /// Returns when the work before it is done, or at once if it was never recorded.
  void wait();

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

}  // namespace dunnock::cuda
