// The runtime, as strict as it can be made: work is done only when somebody waits for it, fresh memory holds NaNs, an
// access past the end of an allocation faults, and so does any by the host.

#include "emulated/cuda/device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <set>
#include <stdexcept>
#include <utility>

#include "base/memory.h"

namespace dunnock {
namespace {

using Work = std::vector<std::function<void()>>;

struct Queue {
  Work pending;
  Work* recording = nullptr;
};

std::recursive_mutex mutex;
std::map<std::byte*, std::size_t> allocations;
std::set<Queue*> queues;

Queue& queue_of(const cuda::Stream& stream) { return *static_cast<Queue*>(stream.handle()); }

void on_device(const Work& all) {
  if (all.empty()) return;
  const std::lock_guard lock(mutex);
  for (const auto& [start, size] : allocations) mprotect(start, size, PROT_READ | PROT_WRITE);
  for (const auto& work : all) work();
  for (const auto& [start, size] : allocations) mprotect(start, size, PROT_NONE);
}

}  // namespace

void emulated::enqueue(cuda::Stream& stream, std::function<void()> work) {
  const std::lock_guard lock(mutex);
  Queue& queue = queue_of(stream);
  (queue.recording != nullptr ? *queue.recording : queue.pending).push_back(std::move(work));
}

std::string cuda::open_device() { return "emulated"; }

std::shared_ptr<std::byte> cuda::allocate(std::size_t bytes, std::size_t /*spare*/) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t size = base::round_up(bytes, page);
  void* mapping = mmap(nullptr, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  auto* start = static_cast<std::byte*>(std::memset(mapping, 0xFF, size));
  mprotect(start, size + page, PROT_NONE);
  const std::lock_guard lock(mutex);
  allocations[start] = size;
  return {start + size - base::round_up(bytes, 16), [start, mapped = size + page](std::byte* /*data*/) {
            const std::lock_guard releasing(mutex);
            for (Queue* queue : queues) on_device(std::exchange(queue->pending, {}));
            allocations.erase(start);
            munmap(start, mapped);
          }};
}

void cuda::transfer(void* to, const void* from, std::size_t bytes) {
  on_device({[=] { std::memcpy(to, from, bytes); }});
}

cuda::Stream::Stream() : handle_(new Queue) {
  const std::lock_guard lock(mutex);
  queues.insert(&queue_of(*this));
}

cuda::Stream::~Stream() {
  const std::lock_guard lock(mutex);
  queues.erase(&queue_of(*this));
  delete &queue_of(*this);
}

void cuda::Stream::upload(void* to, const void* from, std::size_t bytes) {
  if (queue_of(*this).recording != nullptr) throw std::logic_error("a graph would keep the host's address");
  const std::string staged(static_cast<const char*>(from), bytes);
  emulated::enqueue(*this, [=] { std::memcpy(to, staged.data(), bytes); });
}

void cuda::Stream::download(void* to, const void* from, std::size_t bytes) {
  emulated::enqueue(*this, [=] { std::memcpy(to, from, bytes); });
  wait();
}

void cuda::Stream::wait() {
  const std::lock_guard lock(mutex);
  if (queue_of(*this).recording != nullptr) throw std::logic_error("a stream that is recording cannot be waited for");
  on_device(std::exchange(queue_of(*this).pending, {}));
}

std::function<void()> cuda::Stream::record(const std::function<void()>& launches) {
  Work graph;
  queue_of(*this).recording = &graph;
  launches();
  queue_of(*this).recording = nullptr;
  return [this, graph] {
    for (const auto& work : graph) emulated::enqueue(*this, work);
  };
}

}  // namespace dunnock
