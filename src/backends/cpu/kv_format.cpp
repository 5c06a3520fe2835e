#include "backends/cpu/kv_format.h"

#include <algorithm>
#include <cstring>
#include <variant>

#include "backends/cpu/byte_pages.h"
#include "backends/cpu/recurrent.h"

namespace dunnock::cpu {
namespace {

void clear_halves(Half* head_page, std::size_t width, std::size_t position) {
  Half* key = head_page + position / group_rows * group_rows * width + position % group_rows;
  for (std::size_t i = 0; i < width; ++i) key[i * group_rows] = {};
  Half* value = head_page + page_tokens * width + position * group_rows;
  for (std::size_t i = 0; i < width; i += group_rows) std::fill_n(value + i * page_tokens, group_rows, Half{});
}

void clear_bytes(Half* head_page, std::size_t width, std::size_t position) {
  const BytePage page(head_page, width);
  std::memset(page.key_scales() + position, 0, sizeof(float));
  std::memset(page.value_scales() + position, 0, sizeof(float));
  for (std::size_t i = 0; i < width; ++i) *page.key(position, i) = *page.value(position, i) = 0;
}

class HostPages final : public backends::PageMemory {
 public:
  explicit HostPages(KvFormat format) : format_(format) {}

  // Huge pages are quicker to take and to read through.
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const override {
    const auto memory = std::make_shared<base::Memory>(bytes, base::Memory::Pages::huge);
    return {memory, memory->data()};
  }

  void copy(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }

  std::size_t padded_width(std::size_t head_width) const override { return padded_head_width(format_, head_width); }

  std::size_t head_values(std::size_t width) const override {
    return format_ == KvFormat::bytes ? BytePage::bytes(width) / sizeof(Half) : PageMemory::head_values(width);
  }

  void clear_positions(Half* head_page, std::size_t width, std::size_t first) const override {
    const auto clear = format_ == KvFormat::bytes ? clear_bytes : clear_halves;
    for (std::size_t position = first; position < page_tokens; ++position) clear(head_page, width, position);
  }

  std::size_t state_floats(const models::Mixer& mixer) const override { return recurrent_floats(mixer); }

 private:
  KvFormat format_;
};

}  // namespace

// The rounding of keys to F16 is enough to tip a router's near ties. But a bias, or a norm's weights, can make one
// channel hundreds of times the rest, and fixed point would then be the coarser for those.
KvFormat kv_format_of(const models::Description& model, const backends::Options& options) {
  if (options.quantize_kv) return KvFormat::bytes;
  bool routes = false;
  for (const models::Layer& layer : model.layers) {
    const auto* mixer = std::get_if<models::Attention>(&layer.mixer);
    if (mixer != nullptr && (mixer->key_norm || !mixer->key.bias.empty())) return KvFormat::f16;
    routes |= layer.experts.has_value();
  }
  return routes ? KvFormat::fixed_point : KvFormat::f16;
}

std::unique_ptr<backends::PageMemory> make_page_memory(KvFormat format) { return std::make_unique<HostPages>(format); }

}  // namespace dunnock::cpu
