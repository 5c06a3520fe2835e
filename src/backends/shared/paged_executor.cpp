#include "backends/shared/paged_executor.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backends/shared/media_slots.h"
#include "base/fail.h"

namespace dunnock::backends {

PagedExecutor::PagedExecutor(const models::Description& model, const Options& options,
                             std::unique_ptr<PageMemory> memory)
    : program_(model, options), store_(std::make_shared<KvStore>(model, std::move(memory), options.state_budget)) {
  info_.vocabulary_size = program_.head.weight.rows;
  info_.trained_context = model.trained_context;
  info_.fork_bytes = model.bidirectional ? 0 : store_->fork_bytes();
  info_.bidirectional = model.bidirectional;
  if (!model.pooled) return;
  info_.has_logits = false;
  info_.hidden_size = model.pooled->empty() ? model.embedding.columns : model.pooled->back().linear.weight.rows;
}

void PagedExecutor::forward(std::span<Run> batch) {
  check(batch);
  try {
    slots_.clear();
    for (const Run& run : batch) add_slots(run);
    compute(slots_);
  } catch (...) {
    for (const Run& run : batch) run.sequence->truncate(run.sequence->size());
    throw;
  }
  if (info_.bidirectional) return;
  for (const Run& run : batch) static_cast<PagedSequence*>(run.sequence)->grow(run.tokens.size());
}

void PagedExecutor::add_slots(const Run& run) {
  auto& sequence = static_cast<PagedSequence&>(*run.sequence);
  if (!run.tokens.empty() && !info_.bidirectional) sequence.reserve(run);
  const std::size_t first = slots_.size();
  std::span<Query> queries = run.queries;
  for (std::size_t i = 0; i < run.tokens.size(); ++i) {
    std::size_t count = 0;
    while (count < queries.size() && queries[count].index == i) ++count;
    const float* embedding = run.embeddings.empty() ? nullptr : &run.embeddings[i * program_.model.embedding.columns];
    const std::size_t position = sequence.size() + i;
    slots_.push_back({&sequence, position, run.tokens[i], embedding, queries.first(count), sequence.state(position),
                      sequence.state(position + 1), run.types.empty() ? std::uint8_t{0} : run.types[i]});
    queries = queries.subspan(count);
  }
  place_media(run.media, std::span(slots_).subspan(first));
  for (Query& query : run.queries) {
    if (query.hidden != 0) query.answer.hidden.assign(program_.model.embedding.columns, 0);
    for (std::size_t i = 0; i < query.hidden; ++i) slots_[first + query.index - i].pooled_by = &query;
  }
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
    check_queries(run);
    if (!run.media.empty() && !info_.takes_media) {
      fail(ErrorKind::unsupported, "only a decoder on the CPU takes pictures and sound: the CUDA executor lacks them");
    }
    check_media(run, program_.model);
  }
  std::sort(sequences_.begin(), sequences_.end(), std::less());
  if (std::adjacent_find(sequences_.begin(), sequences_.end()) != sequences_.end()) {
    fail(ErrorKind::invalid_argument, "a sequence appears twice in one batch");
  }
}

void PagedExecutor::check(const Run& run) const {
  const formats::Matrix& embedding = program_.model.embedding;
  if (!run.embeddings.empty() && run.embeddings.size() != run.tokens.size() * embedding.columns) {
    fail(ErrorKind::invalid_argument, "{} tokens need {} values of embeddings, not {}", run.tokens.size(),
         run.tokens.size() * embedding.columns, run.embeddings.size());
  }
  for (const Token token : run.tokens) {
    if (run.embeddings.empty() && (token < 0 || static_cast<std::size_t>(token) >= embedding.rows)) {
      fail(ErrorKind::invalid_argument, "token id {} is outside the model's vocabulary of {}", token, embedding.rows);
    }
  }
  const std::size_t end = run.sequence->size() + run.tokens.size();
  if (const auto& positions = program_.model.position_embedding; positions && end > positions->rows) {
    fail(ErrorKind::context_overflow, "the model has {} positions, and cannot take {} tokens", positions->rows, end);
  }
  if (!run.types.empty() && run.types.size() != run.tokens.size()) {
    fail(ErrorKind::invalid_argument, "{} tokens cannot have {} types", run.tokens.size(), run.types.size());
  }
  const auto& types = program_.model.type_embedding;
  if (types && types->rows > 1 && !run.types.empty() && std::ranges::max(run.types) >= types->rows) {
    fail(ErrorKind::invalid_argument, "token type {} is outside the model's {}", std::ranges::max(run.types),
         types->rows);
  }
}

void PagedExecutor::check_queries(const Run& run) const {
  std::size_t previous = 0;
  std::size_t pooled = 0;
  for (const Query& query : run.queries) {
    if (query.index < previous || query.index >= run.tokens.size()) {
      fail(ErrorKind::invalid_argument, "query index {} is out of order, or past the run's {} tokens", query.index,
           run.tokens.size());
    }
    previous = query.index;
    if ((query.hidden == 0) != info_.has_logits) {
      fail(ErrorKind::unsupported, "this model gives {}",
           info_.has_logits ? "logits, and no hidden state" : "a hidden state, and no logits");
    }
    if (query.hidden == 0) continue;
    if (query.hidden > query.index + 1 - pooled) {
      fail(ErrorKind::invalid_argument,
           "the mean of {} tokens up to index {} reaches before the run or into another mean", query.hidden,
           query.index);
    }
    pooled = query.index + 1;
  }
}

}  // namespace dunnock::backends
