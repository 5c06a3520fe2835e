#include "backends/cpu/weight_memory.h"

#include <algorithm>
#include <utility>

#include "base/os/memory.h"
#include "base/os/topology.h"

namespace dunnock::cpu {
namespace {

// Other models and programs take memory too, so the system is asked again for each slab.
constexpr std::size_t slab_bytes = std::size_t{256} << 20;
// Asking takes as long as reading a small matrix.
constexpr std::size_t refusals_between_questions = 4096;

std::size_t margin() {
  constexpr std::size_t least = std::size_t{64} << 20;
  return std::min(least + base::available_memory() / 16, base::free_memory() / 2);
}

}  // namespace

WeightMemory::WeightMemory(std::size_t budget, std::size_t threads)
    : budget_(budget), threads_(threads), margin_(margin()) {}

std::size_t WeightMemory::free() const { return std::min(budget_, base::free_memory()); }

std::size_t WeightMemory::spare() const { return std::min(budget_, std::max(base::free_memory(), margin_) - margin_); }

void WeightMemory::reserve(std::size_t bytes) {
  next_ = slabs_.emplace_back(bytes, base::Memory::Pages::huge).data();
  base::interleave_over_nodes(next_, bytes, threads_);
  left_ = bytes;
  budget_ -= std::min(budget_, bytes);
}

std::byte* WeightMemory::take(std::size_t bytes, std::size_t likely) {
  bytes = base::round_up(bytes, alignment);
  if (bytes > left_) {
    const std::size_t room = refusals_ % refusals_between_questions == 0 ? spare() : 0;
    if (bytes > room) {
      ++refusals_;
      return nullptr;
    }
    reserve(std::max(bytes, std::min({slab_bytes, likely, room})));
  }
  left_ -= bytes;
  return std::exchange(next_, next_ + bytes);
}

}  // namespace dunnock::cpu
