#include <algorithm>
#include <string>

#include "backends/cpu/cpu.h"
#include "backends/cpu/pass.h"
#include "base/cores.h"
#include "base/fail.h"

namespace dunnock::cpu {
namespace {

// Change this with any change to the bits of the KV cache or to its layout: saved sessions then compute theirs again.
constexpr std::string_view arithmetic_version = "cpu-1";

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const models::Description& model, const Options& options, base::Isa isa)
      : machine_(options.threads != 0 ? options.threads : base::usable_cores(), isa),
        weights_(model, options.quantize, machine_.pool),
        store_(std::make_shared<KvStore>(model, options.state_budget)),
        pass_(machine_, weights_),
        info_{
            .vocabulary_size = weights_.head.rows,
            .trained_context = model.trained_context,
            .arithmetic = fmt::format("{} {}", arithmetic_version,
                                      options.quantize ? formats::type_info(*options.quantize).name : "stored"),
            .isa = std::string(base::isa_name(isa)),
            .threads = machine_.pool.size(),
            .weight_bytes = weights_.bytes,
            .fork_bytes = store_->fork_bytes(),
        } {}

  const ExecutorInfo& info() const override { return info_; }
  std::unique_ptr<Sequence> new_sequence() override { return std::make_unique<PagedSequence>(store_); }
  std::size_t state_bytes() const override { return store_->budget.used(); }

  void forward(std::span<Run> batch) override {
    check(batch);
    try {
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
    } catch (...) {
      for (const Run& run : batch) run.sequence->truncate(run.sequence->size());
      throw;
    }
    for (const Run& run : batch) sequence_of(run).grow(run.tokens.size());
  }

 private:
  static PagedSequence& sequence_of(const Run& run) { return static_cast<PagedSequence&>(*run.sequence); }

  void check(std::span<const Run> batch) {
    sequences_.clear();
    for (const Run& run : batch) {
      const auto* sequence = dynamic_cast<const PagedSequence*>(run.sequence);
      if (sequence == nullptr || &sequence->store() != store_.get()) {
        fail(ErrorKind::invalid_argument, "a run's sequence does not come from this executor");
      }
      sequences_.push_back(sequence);
      check(run);
    }
    std::sort(sequences_.begin(), sequences_.end(), std::less());
    if (std::adjacent_find(sequences_.begin(), sequences_.end()) != sequences_.end()) {
      fail(ErrorKind::invalid_argument, "a sequence appears twice in one batch");
    }
  }

  void check(const Run& run) const {
    const models::Description& model = weights_.model;
    if (!run.embeddings.empty() && run.embeddings.size() != run.tokens.size() * model.embedding.columns) {
      fail(ErrorKind::invalid_argument, "{} tokens need {} values of embeddings, not {}", run.tokens.size(),
           run.tokens.size() * model.embedding.columns, run.embeddings.size());
    }
    for (const Token token : run.tokens) {
      if (run.embeddings.empty() && (token < 0 || static_cast<std::size_t>(token) >= model.embedding.rows)) {
        fail(ErrorKind::invalid_argument, "token id {} is outside the model's vocabulary of {}", token,
             model.embedding.rows);
      }
    }
    const std::size_t end = run.sequence->size() + run.tokens.size();
    if (model.position_embedding && end > model.position_embedding->rows) {
      fail(ErrorKind::context_overflow, "the model has {} positions, and cannot take {} tokens",
           model.position_embedding->rows, end);
    }
    std::size_t previous = 0;
    for (const Query& query : run.queries) {
      if (query.index < previous || query.index >= run.tokens.size()) {
        fail(ErrorKind::invalid_argument, "query index {} is out of order, or past the run's {} tokens", query.index,
             run.tokens.size());
      }
      previous = query.index;
    }
  }

  void add_slots(const Run& run) {
    if (run.tokens.empty()) return;
    PagedSequence& sequence = sequence_of(run);
    sequence.reserve(run);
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
  std::shared_ptr<KvStore> store_;
  Pass pass_;
  ExecutorInfo info_;
  std::vector<Slot> slots_;
  std::vector<const Sequence*> sequences_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const models::Description& model, const Options& options) {
  if (model.layers.empty()) fail(ErrorKind::invalid_argument, "a model needs at least one layer");
  return std::make_unique<CpuExecutor>(model, options, options.isa ? *options.isa : base::selected_isa());
}

}  // namespace dunnock::cpu
