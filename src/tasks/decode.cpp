#include "tasks/decode.h"

#include <algorithm>
#include <utility>

namespace dunnock::tasks {

Decode::Decode(const Runtime& runtime, std::span<const Token> prompt, const DecodeOptions& options, Cancelled cancelled,
               DraftModel* draft_model, std::span<const MediaSpan> media)
    : state_(runtime, options, prompt, media, std::move(cancelled)) {
  state_.draft_model = draft_model;
}

void Decode::start(const Context& prompt) {
  state_.watch = {};
  for (std::size_t i = 0; i < state_.options.candidates; ++i) {
    live_.push_back(&candidates_.emplace_back(state_, i, prompt.fork()));
    live_.back()->context().truncate(state_.prompt_size);
  }
  awaiting_prompt_ = live_.size() > 1;
}

std::optional<Piece> Decode::poll(bool may_speculate) {
  for (; taken_ < asked_.size(); ++taken_) {
    if (std::optional<Piece> piece = asked_[taken_]->take_answers()) return piece;
  }
  measures_cost_ = may_speculate && !gave_up_drafts_ && !awaiting_prompt_;
  for (; prepared_ < live_.size(); ++prepared_) {
    if (std::optional<Piece> piece = live_[prepared_]->prepare(measures_cost_)) return piece;
  }
  prepared_ = 0;
  std::erase_if(live_, [](const CandidateDecoder* candidate) { return candidate->ended(); });
  state_.timing.decode_seconds = state_.watch.seconds();
  return std::nullopt;
}

bool Decode::prefilling() const {
  return std::ranges::any_of(live_, [](const CandidateDecoder* candidate) { return candidate->behind() > 0; });
}

bool Decode::encode() {
  const auto encodes = [&](CandidateDecoder* candidate) { return candidate->context().encode(state_.runtime); };
  return awaiting_prompt_ ? encodes(live_.front()) : std::ranges::any_of(live_, encodes);
}

std::size_t Decode::plan(std::size_t budget, std::vector<Run>& batch) {
  asked_.clear();
  taken_ = 0;
  if (awaiting_prompt_) return plan_shared_prompt(budget, batch);

  std::size_t used = 0;
  for (CandidateDecoder* candidate : live_) {
    Context& context = candidate->context();
    // After a load, a deep rewind or an eviction, there may be more to compute than the budget allows.
    const std::size_t count = std::min(candidate->behind(), budget - used);
    used += count;
    if (candidate->behind() == 0 || used < budget) {
      batch.push_back(context.run(context.backlog().size(), candidate->ask()));
      asked_.push_back(candidate);
    } else if (count > 0) {
      batch.push_back(context.run(context.run_size(count)));
    }
  }
  if (used > 0) measures_cost_ = false;
  return used;
}

/// The run that ends the prompt carries the queries of all candidates, if they are still waiting for their first token.
std::size_t Decode::plan_shared_prompt(std::size_t budget, std::vector<Run>& batch) {
  Context& context = live_.front()->context();
  const std::size_t left = state_.prompt_size - context.sequence->size();
  const std::size_t count = context.run_size(std::min(left, std::max<std::size_t>(budget, 1)));
  shared_queries_.clear();
  if (count == left && state_.timing.decode_tokens == 0) {
    asked_ = live_;
    for (CandidateDecoder* candidate : live_) {
      shared_queries_.push_back(candidate->ask().front());
      shared_queries_.back().index = count - 1;
    }
  }
  batch.push_back(context.run(count, shared_queries_));
  return std::min(count, budget);
}

void Decode::computed(double seconds) {
  std::size_t queries = 0;
  double sampling_seconds = 0;
  for (CandidateDecoder* candidate : asked_) {
    for (Query& query : candidate->answered()) {
      if (awaiting_prompt_) query.answer = std::move(shared_queries_[queries].answer);
      sampling_seconds += query.answer.sampling_seconds;
      ++queries;
    }
  }
  // An executor may sample several rows side by side.
  sampling_seconds = std::min(sampling_seconds, seconds);
  state_.timing.sampling_seconds += sampling_seconds;
  state_.timing.model_seconds += seconds - sampling_seconds;
  if (measures_cost_ && !asked_.empty()) state_.draft_cost.record(asked_.size(), queries - asked_.size(), seconds);

  if (!awaiting_prompt_ || live_.front()->context().sequence->size() < state_.prompt_size) return;
  const Sequence& prompt = *live_.front()->context().sequence;
  for (CandidateDecoder* other : std::span(live_).subspan(1)) other->context().sequence = prompt.fork();
  awaiting_prompt_ = false;
}

bool Decode::economize() {
  bool had_draft = false;
  for (CandidateDecoder* candidate : live_) had_draft |= candidate->drop_draft();
  if (!had_draft) return false;
  gave_up_drafts_ = true;
  measures_cost_ = false;
  return true;
}

std::size_t Decode::evict() {
  std::size_t of_prompt = 0;
  std::size_t generated = 0;
  for (CandidateDecoder& candidate : candidates_) {
    if (!candidate.context().sequence) continue;  // `take_contexts` has it.
    const std::size_t computed = candidate.context().evict();
    of_prompt = std::max(of_prompt, std::min(computed, state_.prompt_size));
    generated += computed - std::min(computed, state_.prompt_size);
  }
  awaiting_prompt_ = live_.size() > 1;
  measures_cost_ = false;
  return of_prompt + generated;
}

std::vector<Context> Decode::take_contexts() {
  std::vector<Context> contexts;
  contexts.reserve(candidates_.size());
  for (CandidateDecoder& candidate : candidates_) contexts.push_back(std::move(candidate.context()));
  return contexts;
}

Generation Decode::result(const Timing& prefilled) {
  Generation generation = {
      .prompt_tokens = state_.prompt_size, .seed = state_.seed, .timing = state_.timing, .sampling = state_.sampling};
  for (CandidateDecoder& candidate : candidates_) generation.candidates.push_back(std::move(candidate.candidate()));
  generation.timing.prefill_tokens = prefilled.prefill_tokens;
  generation.timing.prefill_seconds = prefilled.prefill_seconds;
  if (generation.timing.decode_tokens > 0) generation.timing.first_token_seconds += prefilled.prefill_seconds;
  return generation;
}

}  // namespace dunnock::tasks
