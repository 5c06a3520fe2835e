#include "backends/shared/paged_executor.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace dunnock::backends {

PagedExecutor::PagedExecutor(const models::Description& model, std::unique_ptr<PageMemory> memory,
                             std::size_t state_budget)
    : vocabulary_(model.embedding.rows),
      width_(model.embedding.columns),
      positions_(model.position_embedding ? model.position_embedding->rows : 0),
      store_(std::make_shared<KvStore>(model, std::move(memory), state_budget)) {
  if (model.layers.empty()) fail(ErrorKind::invalid_argument, "a model needs at least one layer");
}

void PagedExecutor::forward(std::span<Run> batch) {
  check(batch);
  try {
    for (const Run& run : batch) {
      if (!run.tokens.empty()) sequence_of(run).reserve(run);
    }
    compute(batch);
  } catch (...) {
    for (const Run& run : batch) run.sequence->truncate(run.sequence->size());
    throw;
  }
  for (const Run& run : batch) sequence_of(run).grow(run.tokens.size());
}

void PagedExecutor::check(std::span<const Run> batch) {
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

void PagedExecutor::check(const Run& run) const {
  if (!run.embeddings.empty() && run.embeddings.size() != run.tokens.size() * width_) {
    fail(ErrorKind::invalid_argument, "{} tokens need {} values of embeddings, not {}", run.tokens.size(),
         run.tokens.size() * width_, run.embeddings.size());
  }
  for (const Token token : run.tokens) {
    if (run.embeddings.empty() && (token < 0 || static_cast<std::size_t>(token) >= vocabulary_)) {
      fail(ErrorKind::invalid_argument, "token id {} is outside the model's vocabulary of {}", token, vocabulary_);
    }
  }
  const std::size_t end = run.sequence->size() + run.tokens.size();
  if (positions_ != 0 && end > positions_) {
    fail(ErrorKind::context_overflow, "the model has {} positions, and cannot take {} tokens", positions_, end);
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

}  // namespace dunnock::backends
