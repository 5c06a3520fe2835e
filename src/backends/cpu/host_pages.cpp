#include "backends/cpu/host_pages.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/projection.h"
#include "backends/cpu/recurrent.h"
#include "base/memory.h"

namespace dunnock::cpu {
namespace {

class HostPages final : public backends::PageMemory {
 public:
  // Huge pages are quicker to take and to read through.
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const override {
    const auto memory = std::make_shared<base::Memory>(bytes, base::Memory::Pages::huge);
    return {memory, memory->data()};
  }

  void copy(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }

  std::size_t padded_width(std::size_t head_width) const override { return padded(head_width); }

  void clear_positions(Half* head_page, std::size_t width, std::size_t first) const override {
    for (std::size_t position = first; position < page_tokens; ++position) {
      Half* key = head_page + position / group_rows * group_rows * width + position % group_rows;
      for (std::size_t i = 0; i < width; ++i) key[i * group_rows] = {};
      Half* value = head_page + page_tokens * width + position * group_rows;
      for (std::size_t i = 0; i < width; i += group_rows) std::fill_n(value + i * page_tokens, group_rows, Half{});
    }
  }

  std::size_t state_floats(const models::Mixer& mixer) const override { return recurrent_floats(mixer); }
};

}  // namespace

std::unique_ptr<backends::PageMemory> host_pages() { return std::make_unique<HostPages>(); }

}  // namespace dunnock::cpu
