#include <algorithm>
#include <string>

#include "backends/cpu/cpu.h"
#include "backends/cpu/host_pages.h"
#include "backends/cpu/pass.h"
#include "backends/shared/paged_executor.h"

namespace dunnock::cpu {
namespace {

// Change this with any change to the bits of the KV cache or to its layout: saved sessions then compute theirs again.
constexpr std::string_view arithmetic_version = "cpu-1";

class CpuExecutor final : public backends::PagedExecutor {
 public:
  CpuExecutor(const models::Description& model, const Options& options, base::Isa isa)
      : PagedExecutor(model, host_pages(), options.state_budget),
        machine_(options.thread_count(), isa),
        weights_(model, options, machine_.pool),
        pass_(machine_, weights_),
        info_{
            .vocabulary_size = weights_.head.rows,
            .trained_context = model.trained_context,
            .arithmetic = options.arithmetic(arithmetic_version),
            .isa = std::string(base::isa_name(isa)),
            .threads = machine_.pool.size(),
            .weight_bytes = weights_.bytes,
            .fork_bytes = store().fork_bytes(),
        } {}

  const ExecutorInfo& info() const override { return info_; }

 private:
  void compute(std::span<Run> batch) override {
    slots_.clear();
    for (const Run& run : batch) add_slots(run);
    // Passes of equal size, so that none is left with too few tokens to be efficient.
    std::span<const Slot> rest = slots_;
    for (std::size_t passes = base::divide_up(rest.size(), Pass::max_slots); passes > 0; --passes) {
      const std::size_t count =
          std::min(rest.size(), base::round_up(base::divide_up(rest.size(), passes), spare_tokens));
      pass_.run(rest.first(count));
      rest = rest.subspan(count);
    }
  }

  void add_slots(const Run& run) {
    backends::PagedSequence& sequence = sequence_of(run);
    std::span<Query> queries = run.queries;
    for (std::size_t i = 0; i < run.tokens.size(); ++i) {
      std::size_t count = 0;
      while (count < queries.size() && queries[count].index == i) ++count;
      const float* embedding = run.embeddings.empty() ? nullptr : &run.embeddings[i * weights_.model.embedding.columns];
      const std::size_t position = sequence.size() + i;
      slots_.push_back({&sequence, position, run.tokens[i], embedding, queries.first(count), sequence.state(position),
                        sequence.state(position + 1)});
      queries = queries.subspan(count);
    }
  }

  Machine machine_;
  Weights weights_;
  Pass pass_;
  ExecutorInfo info_;
  std::vector<Slot> slots_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const models::Description& model, const Options& options) {
  return std::make_unique<CpuExecutor>(model, options, options.isa ? *options.isa : base::selected_isa());
}

}  // namespace dunnock::cpu
