#include "tasks/decode.h"

#include <algorithm>
#include <utility>

#include "dunnock/error.h"

namespace dunnock::tasks {

Decode::Decode(const Runtime& runtime, const Context& prompt, const DecodeOptions& options, PieceCallback on_piece,
               Cancelled cancelled, DraftModel* draft_model)
    : turn_(runtime, options, prompt.size(), std::move(on_piece), std::move(cancelled)),
      together_(options.candidates > 1) {
  if (draft_model != nullptr) {
    const Timed timed(turn_.timing.draft_seconds);
    if (!draft_model->follow(prompt.tokens, turn_.cancelled)) draft_model = nullptr;
  }
  for (std::size_t i = 0; i < options.candidates; ++i) {
    branches_.push_back(std::make_unique<Branch>(turn_, i, prompt.fork(), draft_model));
    live_.push_back(branches_.back().get());
  }
}

std::span<Run> Decode::plan() {
  runs_.clear();
  queries_.clear();
  asked_.clear();
  for (Branch* branch : live_) branch->begin_step();
  std::erase_if(live_, [](const Branch* branch) { return branch->ended(); });
  if (live_.empty()) return {};
  if (together_) {
    plan_together();
  } else {
    plan_apart();
  }
  return runs_;
}

/// One run, on the first candidate's sequence, carries the queries of all.
void Decode::plan_together() {
  Context& context = live_.front()->context();
  if (plan_catching_up(context)) return;
  for (Branch* branch : live_) ask(*branch);
  for (Query& query : queries_) query.index = context.backlog().size() - 1;
  runs_.push_back({context.sequence.get(), context.backlog(), queries_});
}

void Decode::plan_apart() {
  for (Branch* branch : live_) {
    if (plan_catching_up(branch->context())) continue;
    if (drafting_) branch->draft();
    ask(*branch);
  }
  for (const Asked& asked : asked_) {
    const Context& context = asked.branch->context();
    runs_.push_back({context.sequence.get(), context.backlog(), queries_of(asked)});
  }
}

/// After a load or a deep rewind, more than a chunk may be left to compute. Then that is all this step does.
bool Decode::plan_catching_up(Context& context) {
  if (context.backlog().size() <= turn_.runtime.chunk) return false;
  runs_.push_back({context.sequence.get(), context.backlog().first(turn_.runtime.chunk)});
  return true;
}

void Decode::ask(Branch& branch) {
  const std::size_t first = queries_.size();
  branch.ask(queries_);
  asked_.push_back({&branch, first, queries_.size() - first});
}

void Decode::take(double forward_seconds) {
  record_time(forward_seconds);
  if (together_ && !asked_.empty()) {
    const Sequence& prompt = *live_.front()->context().sequence;
    for (Branch* branch : std::span(live_).subspan(1)) branch->context().sequence = prompt.fork();
    together_ = false;
  }
  for (const Asked& asked : asked_) asked.branch->take(queries_of(asked));
}

bool Decode::give_up_drafting() {
  drafting_ = false;
  bool any = false;
  for (Branch* branch : live_) any |= branch->drop_draft();
  return any;
}

void Decode::record_time(double forward_seconds) {
  double sampling_seconds = 0;
  for (const Query& query : queries_) sampling_seconds += query.answer.sampling_seconds;
  // An executor may sample several rows side by side.
  sampling_seconds = std::min(sampling_seconds, forward_seconds);
  turn_.timing.sampling_seconds += sampling_seconds;
  turn_.timing.model_seconds += forward_seconds - sampling_seconds;

  const bool only_decoded =
      std::all_of(runs_.begin(), runs_.end(), [](const Run& run) { return run.tokens.size() == run.queries.size(); });
  if (only_decoded && !together_) turn_.pace.record(runs_.size(), queries_.size() - runs_.size(), forward_seconds);
}

Decode::Result Decode::finish() {
  Result result = {.generation = {.prompt_tokens = turn_.prompt_size, .seed = turn_.seed, .timing = turn_.timing}};
  result.generation.sampling = turn_.sampling;
  result.generation.timing.decode_seconds = turn_.watch.seconds();
  for (const auto& branch : branches_) {
    result.generation.candidates.push_back(std::move(branch->candidate()));
    result.contexts.push_back(std::move(branch->context()));
  }
  return result;
}

Decode::Result Decode::run() {
  for (std::span<Run> runs = plan(); !runs.empty(); runs = plan()) {
    const Stopwatch watch;
    try {
      turn_.runtime.executor->forward(runs);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::out_of_memory && give_up_drafting()) continue;
      throw;
    }
    take(watch.seconds());
  }
  return finish();
}

}  // namespace dunnock::tasks
