// The runtime, as strict as it can be made. Work is done only when somebody waits for it, and only as far as they wait,
// so a copy reads its source as late as it may. Fresh memory holds NaNs, an access past the end of an allocation
// faults, and so does any by the host.

#include "emulated/cuda/device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <set>
#include <stdexcept>
#include <utility>

#include "base/memory.h"

namespace dunnock {
namespace {

using Work = std::deque<std::function<void()>>;

struct Queue {
  Work pending;
  Work* recording = nullptr;
};

/// Where an event stands.
struct Mark {
  Queue* queue = nullptr;
  std::shared_ptr<bool> reached = std::make_shared<bool>(true);
};

using Allocations = std::map<std::byte*, std::size_t, std::less<>>;

constexpr std::size_t device_bytes = std::size_t{1} << 30;

std::recursive_mutex mutex;
Allocations allocations;
Allocations pinned;
std::set<Queue*> queues;

Queue& queue_of(const cuda::Stream& stream) { return *static_cast<Queue*>(stream.handle()); }

void on_device(const std::function<void()>& work) {
  const std::lock_guard lock(mutex);
  for (const auto& [start, size] : allocations) mprotect(start, size, PROT_READ | PROT_WRITE);
  work();
  for (const auto& [start, size] : allocations) mprotect(start, size, PROT_NONE);
}

/// Does a queue's work until there is none, or until some of it sets `stop`.
void run(Queue& queue, const bool& stop = false) {
  const std::lock_guard lock(mutex);
  if (queue.pending.empty()) return;
  on_device([&] {
    while (!queue.pending.empty() && !stop) {
      const std::function<void()> work = std::move(queue.pending.front());
      queue.pending.pop_front();
      work();
    }
  });
}

/// Maps whole pages of NaNs, and one more that faults.
std::byte* map_pages(std::size_t size) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  void* mapping = mmap(nullptr, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  auto* start = static_cast<std::byte*>(std::memset(mapping, 0xFF, size));
  mprotect(start + size, page, PROT_NONE);
  return start;
}

void unmap_pages(Allocations& all, std::byte* start) {
  munmap(start, all.at(start) + sysconf(_SC_PAGESIZE));
  all.erase(start);
}

bool is_pinned(const void* address) {
  const std::lock_guard lock(mutex);
  const auto* byte = static_cast<const std::byte*>(address);
  return std::ranges::any_of(pinned,
                             [&](const auto& own) { return own.first <= byte && byte < own.first + own.second; });
}

}  // namespace

void emulated::enqueue(cuda::Stream& stream, std::function<void()> work) {
  const std::lock_guard lock(mutex);
  Queue& queue = queue_of(stream);
  (queue.recording != nullptr ? *queue.recording : queue.pending).push_back(std::move(work));
}

std::string cuda::open_device() { return "emulated"; }

std::size_t cuda::free_memory() {
  const std::lock_guard lock(mutex);
  std::size_t free = device_bytes;
  for (const auto& [start, size] : allocations) free -= std::min(free, size);
  return free;
}

std::shared_ptr<std::byte> cuda::allocate(std::size_t bytes, std::size_t /*spare*/) {
  const std::size_t size = base::round_up(bytes, sysconf(_SC_PAGESIZE));
  std::byte* start = map_pages(size);
  mprotect(start, size, PROT_NONE);
  const std::lock_guard lock(mutex);
  allocations[start] = size;
  return {start + size - base::round_up(bytes, 16), [start](std::byte* /*data*/) {
            const std::lock_guard releasing(mutex);
            for (Queue* queue : queues) run(*queue);
            unmap_pages(allocations, start);
          }};
}

std::shared_ptr<std::byte> cuda::allocate_pinned(std::size_t bytes) {
  const std::size_t size = base::round_up(bytes, sysconf(_SC_PAGESIZE));
  std::byte* start = map_pages(size);
  const std::lock_guard lock(mutex);
  pinned[start] = size;
  return {start + size - base::round_up(bytes, 16), [start](std::byte* /*data*/) {
            const std::lock_guard releasing(mutex);
            unmap_pages(pinned, start);
          }};
}

void cuda::transfer(void* to, const void* from, std::size_t bytes) {
  on_device([=] { std::memcpy(to, from, bytes); });
}

cuda::Stream::Stream() : handle_(new Queue) {
  const std::lock_guard lock(mutex);
  queues.insert(&queue_of(*this));
}

cuda::Stream::~Stream() {
  const std::lock_guard lock(mutex);
  run(queue_of(*this));
  queues.erase(&queue_of(*this));
  delete &queue_of(*this);
}

void cuda::Stream::copy(void* to, const void* from, std::size_t bytes) {
  if (queue_of(*this).recording != nullptr) throw std::logic_error("a graph would keep the host's address");
  if (!is_pinned(to) && !is_pinned(from)) throw std::logic_error("a stream copies only from and to pinned memory");
  emulated::enqueue(*this, [=] { std::memcpy(to, from, bytes); });
}

void cuda::Stream::wait() {
  const std::lock_guard lock(mutex);
  if (queue_of(*this).recording != nullptr) throw std::logic_error("a stream that is recording cannot be waited for");
  run(queue_of(*this));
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

cuda::Event::Event() : handle_(new Mark) {}

cuda::Event::~Event() {
  wait();
  delete static_cast<Mark*>(handle_);
}

void cuda::Event::record(Stream& stream) {
  const std::lock_guard lock(mutex);
  if (queue_of(stream).recording != nullptr) throw std::logic_error("the host cannot wait for an event in a graph");
  Mark& mark = *static_cast<Mark*>(handle_);
  mark = {&queue_of(stream), std::make_shared<bool>(false)};
  emulated::enqueue(stream, [reached = mark.reached] { *reached = true; });
}

void cuda::Event::wait() {
  const std::lock_guard lock(mutex);
  const Mark& mark = *static_cast<Mark*>(handle_);
  if (!*mark.reached) run(*mark.queue, *mark.reached);
}

}  // namespace dunnock
