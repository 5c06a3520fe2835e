#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "backends/cpu/adapter.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/kv_format.h"
#include "backends/cpu/pass.h"
#include "backends/cpu/text_batch.h"
#include "backends/shared/paged_executor.h"
#include "base/memory.h"
#include "base/os/cores.h"

namespace dunnock::cpu {
namespace {

// Change this with any change to the bits of the KV cache or to its layout: saved sessions then compute theirs again.
constexpr std::string_view arithmetic_version = "cpu-1";

// From this many tokens on, tasks are long and many enough for slower cores to help.
constexpr std::size_t least_tokens_for_reserves = 64;

/// Of each layer's experts, a token reads only those that it picks.
std::size_t bytes_for_a_token(const backends::Program& program, const Weights& weights) {
  std::size_t bytes = weights.bytes;
  for (const backends::Step& step : program.steps) {
    const auto* mix = std::get_if<steps::MixExperts>(&step);
    if (mix == nullptr) continue;
    for (std::size_t expert = mix->settings.router.chosen; expert < mix->settings.networks.size(); ++expert) {
      bytes -= bytes_of(weights[mix->network(expert)]);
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
  CpuExecutor(const models::Description& model, const Options& options, base::Isa isa,
              std::vector<InputSquares>* squares = nullptr)
      : PagedExecutor(model, options, make_page_memory(kv_format_of(model, options))),
        machine_(options.thread_count(), isa, options.threads == 0 && !model.bidirectional ? base::reserve_cores() : 0),
        weights_(program().weights, machine_.pool, options.weight_budget, options.memory_patience),
        pass_(machine_, program(), weights_, kv_format_of(model, options)) {
    if (squares != nullptr) {
      squares->resize(weights_.matrices.size());
      for (std::size_t i = 0; i < squares->size(); ++i) weights_.matrices[i].squares = &(*squares)[i];
    } else if (model.bidirectional) {
      texts_.emplace(machine_, pass_, program(), weights_, isa);
    }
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
    if (++batches_ > 2) weights_.catch_up(machine_.pool);
    if (texts_) return texts_->run(slots);
    if (info_.bidirectional) return pass_.run(slots);
    machine_.pool.use_reserves(slots.size() >= least_tokens_for_reserves);
    // Passes of equal size, so that none is left with too few tokens to be efficient.
    const std::size_t most = slots_in_a_pass(program().model);
    for (std::size_t passes = base::divide_up(slots.size(), most); !slots.empty(); --passes) {
      std::size_t count = std::min(slots.size(), base::round_up(base::divide_up(slots.size(), passes), spare_tokens));
      while (count < slots.size() && slots[count].is_seen_early()) ++count;
      pass_.run(slots.first(count));
      slots = slots.subspan(count);
    }
  }

  std::size_t batches_ = 0;
  Machine machine_;
  Weights weights_;
  Pass pass_;
  std::optional<TextBatch> texts_;  ///< For a bidirectional model, unless its inputs are measured.
};

}  // namespace

Machine& machine_of(Executor& executor) { return dynamic_cast<CpuExecutor&>(executor).machine(); }

std::unique_ptr<Executor> make_executor(const models::Description& model, const Options& options) {
  return std::make_unique<CpuExecutor>(model, options, options.isa ? *options.isa : base::selected_isa());
}

std::unique_ptr<Executor> make_measuring_executor(const models::Description& model, const Options& options,
                                                  std::vector<InputSquares>& squares) {
  return std::make_unique<CpuExecutor>(model, options, base::selected_isa(), &squares);
}

std::shared_ptr<const Adapter> make_adapter(const std::shared_ptr<Executor>& executor,
                                            std::span<const models::LowRank> terms, std::string name, std::string id) {
  const auto& own = dynamic_cast<const CpuExecutor&>(*executor);
  return std::make_shared<PackedAdapter>(executor, own.program(), own.weights(), terms, std::move(name), std::move(id));
}

}  // namespace dunnock::cpu
