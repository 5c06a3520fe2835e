#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "backends/cuda/cuda.h"
#include "backends/cuda/pass.h"
#include "backends/shared/paged_executor.h"
#include "base/memory.h"

namespace dunnock::cuda {
namespace {

// Change this with any change to the bits of the KV cache or to its layout: saved sessions then compute theirs again.
constexpr std::string_view arithmetic_version = "cuda-2";

// What the KV cache leaves free, for graphs and for the lists that a pass uploads.
constexpr std::size_t spare_bytes = std::size_t{128} << 20;

class DevicePages final : public backends::PageMemory {
 public:
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const override { return cuda::allocate(bytes, spare_bytes); }
  void copy(void* to, const void* from, std::size_t bytes) const override { cuda::transfer(to, from, bytes); }
  std::size_t padded_width(std::size_t head_width) const override { return base::round_up(head_width, block_columns); }

  void clear_positions(Half* head_page, std::size_t padded_width, std::size_t first) const override {
    const auto width = static_cast<int>(padded_width);
    for (auto position = static_cast<int>(first); position < page_tokens; ++position) {
      for (int i = 0; i < width; ++i)
        head_page[key_index(position, i, width)] = head_page[value_index(position, i, width)] = {};
    }
  }
};

class CudaExecutor final : public backends::PagedExecutor {
 public:
  CudaExecutor(const models::Description& model, const backends::Options& options, const std::string& generation)
      : PagedExecutor(model, options, std::make_unique<DevicePages>()),
        pass_(program(), store(), options.thread_count()) {
    // Generations of tensor cores round differently.
    info_.arithmetic = options.arithmetic(fmt::format("{} {}", arithmetic_version, generation));
    info_.isa = generation;
    info_.weight_bytes = pass_.weight_bytes();
  }

 private:
  // Pages may be copied or released once this has ended in any way, so the device must be done with them.
  void compute(std::span<const backends::Slot> slots) override {
    try {
      for (std::size_t first = 0; first < slots.size(); first += Pass::max_slots) {
        pass_.run(slots.subspan(first, std::min(Pass::max_slots, slots.size() - first)));
      }
    } catch (...) {
      pass_.finish();
      throw;
    }
    if (const backends::Fault fault = pass_.finish(); fault.kind != backends::Fault::Kind::none) report(fault);
  }

  Pass pass_;
};

}  // namespace

void require_device() { open_device(); }

std::size_t available_memory() {
  open_device();
  const std::size_t free = free_memory();
  return free - std::min(free, spare_bytes);
}

std::unique_ptr<Executor> make_executor(const models::Description& model, const backends::Options& options) {
  return std::make_unique<CudaExecutor>(model, options, open_device());
}

}  // namespace dunnock::cuda
