#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "backends/cpu/adapter.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/pass.h"
#include "backends/cpu/projection.h"
#include "backends/cpu/recurrent.h"
#include "backends/cpu/text_batch.h"
#include "backends/shared/paged_executor.h"
#include "base/memory.h"

namespace dunnock::cpu {
namespace {

// Change this with any change to the bits of the KV cache or to its layout: saved sessions then compute theirs again.
constexpr std::string_view arithmetic_version = "cpu-1";

/// Pages in the layout that the attention kernels read.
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

/// Of each layer's experts, a token reads only those that it picks.
std::size_t bytes_for_a_token(const backends::Program& program, const Weights& weights) {
  std::size_t bytes = weights.bytes;
  for (const backends::Step& step : program.steps) {
    const auto* mix = std::get_if<steps::MixExperts>(&step);
    if (mix == nullptr) continue;
    for (std::size_t expert = mix->settings.router.chosen; expert < mix->settings.networks.size(); ++expert) {
      for (const PackedMatrix& matrix : weights[mix->network(expert)]) bytes -= matrix.bytes();
    }
  }
  return bytes;
}

/// An expert meets only a few of a pass's tokens, so it takes more of them to hide the cost of reading it.
std::size_t slots_in_a_pass(const models::Description& model) {
  const auto has_experts = [](const models::Layer& layer) { return layer.experts.has_value(); };
  return std::ranges::any_of(model.layers, has_experts) ? 2 * Pass::max_slots : Pass::max_slots;
}

class CpuExecutor final : public backends::PagedExecutor {
 public:
  CpuExecutor(const models::Description& model, const Options& options, base::Isa isa)
      : PagedExecutor(model, options, std::make_unique<HostPages>()),
        machine_(options.thread_count(), isa),
        weights_(program().weights, machine_.pool, options.weight_budget),
        pass_(machine_, program(), weights_) {
    if (model.bidirectional) texts_.emplace(machine_, pass_, program(), weights_, isa);
    info_.arithmetic = options.arithmetic(arithmetic_version);
    info_.isa = base::isa_name(isa);
    info_.all_weight_bytes = weights_.bytes;
    info_.unfit_bytes = weights_.unfit_bytes;
    info_.reads_late = std::ranges::count(weights_.matrices, nullptr, &PackedMatrix::data) != 0;
    info_.threads = machine_.pool.size();
    info_.weight_bytes = bytes_for_a_token(program(), weights_);
    info_.takes_media = !model.bidirectional;
  }

  Machine& machine() { return machine_; }

  using PagedExecutor::program;
  const Weights& weights() const { return weights_; }

 private:
  void compute(std::span<const Slot> slots) override {
    if (texts_) return texts_->run(slots);
    // Passes of equal size, so that none is left with too few tokens to be efficient.
    const std::size_t most = slots_in_a_pass(program().model);
    for (std::size_t passes = base::divide_up(slots.size(), most); !slots.empty(); --passes) {
      std::size_t count = std::min(slots.size(), base::round_up(base::divide_up(slots.size(), passes), spare_tokens));
      while (count < slots.size() && slots[count].is_seen_early()) ++count;
      pass_.run(slots.first(count));
      slots = slots.subspan(count);
    }
  }

  Machine machine_;
  Weights weights_;
  Pass pass_;
  std::optional<TextBatch> texts_;  ///< For a bidirectional model.
};

}  // namespace

Machine& machine_of(Executor& executor) { return dynamic_cast<CpuExecutor&>(executor).machine(); }

std::unique_ptr<Executor> make_executor(const models::Description& model, const Options& options) {
  return std::make_unique<CpuExecutor>(model, options, options.isa ? *options.isa : base::selected_isa());
}

std::shared_ptr<const Adapter> make_adapter(const std::shared_ptr<Executor>& executor,
                                            std::span<const models::LowRank> terms, std::string name, std::string id) {
  const auto& own = dynamic_cast<const CpuExecutor&>(*executor);
  return std::make_shared<PackedAdapter>(executor, own.program(), own.weights(), terms, std::move(name), std::move(id));
}

}  // namespace dunnock::cpu
