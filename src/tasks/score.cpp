#include "tasks/score.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/fail.h"
#include "base/utf8.h"
#include "tasks/answers.h"

namespace dunnock::tasks {
namespace {

/// Each target in a batch takes state of its own, so this bounds the memory for any number of targets.
std::size_t most_targets_in_batch(const Executor& executor) {
  constexpr std::size_t bytes = std::size_t{128} << 20;
  return std::clamp<std::size_t>(bytes / std::max<std::size_t>(executor.info().fork_bytes, 1), 4, 64);
}

/// What an empty session's targets follow.
Token start_token(const Runtime& runtime) {
  if (runtime.tokenizer && runtime.tokenizer->special().begin) return *runtime.tokenizer->special().begin;
  if (runtime.end_tokens.empty()) {
    fail(ErrorKind::invalid_argument, "the session is empty, and the model has no beginning or end token to start it");
  }
  return runtime.end_tokens.front();
}

std::vector<Token> target_tokens(const Runtime& runtime, const Input& target, std::size_t index, std::size_t position,
                                 const ScoreOptions& options) {
  const std::string name = "target " + std::to_string(index);
  const auto* text = std::get_if<std::string>(&target);
  if (text != nullptr) runtime.refuse_if_far_too_long(*text, name, position);
  std::vector<Token> tokens =
      text ? runtime.require_tokenizer().encode(*text, {.control_tokens = options.control_tokens, .at_start = false})
           : std::get<std::vector<Token>>(target);
  if (position + tokens.size() > runtime.context_limit) {
    fail(ErrorKind::context_overflow, "{}{} has {} tokens, which after the {} before it pass the context limit of {}{}",
         name, text ? " (\"" + base::printable(*text, 40) + "\")" : "", tokens.size(), position, runtime.context_limit,
         runtime.context_advice);
  }
  runtime.check_tokens(tokens, name);
  return tokens;
}

}  // namespace

Scoring::Scoring(const Runtime& runtime, std::size_t prompt_size, const std::vector<Input>& targets,
                 ScoreOptions options, Cancelled cancelled)
    : runtime_(runtime),
      options_(std::move(options)),
      cancelled_(std::move(cancelled)),
      scores_(targets.size()),
      most_parts_(most_targets_in_batch(*runtime.executor)) {
  if (!std::isfinite(options_.temperature) || options_.temperature <= 0) {
    fail(ErrorKind::invalid_argument, "the temperature of a score must be above 0, not {}", options_.temperature);
  }
  for (std::size_t i = 0; i < targets.size(); ++i) {
    scores_[i].tokens = target_tokens(runtime, targets[i], i, std::max<std::size_t>(prompt_size, 1), options_);
    total_ += scores_[i].tokens.size();
    if (!scores_[i].tokens.empty()) first_tokens_.push_back(scores_[i].tokens.front());
  }
}

void Scoring::start(Context prompt) {
  prompt_ = std::move(prompt);
  if (prompt_.tokens.empty() && !done()) prompt_.tokens.push_back(start_token(runtime_));
}

std::optional<Piece> Scoring::poll(bool /*may_speculate*/) {
  if (std::exchange(answered_, false) && !queries_.empty()) record_answers();
  if (!done() && cancelled_ && cancelled_()) fail(ErrorKind::cancelled, "the scoring was cancelled");
  return std::nullopt;
}

std::size_t Scoring::plan(std::size_t budget, std::vector<Run>& batch) {
  queries_.clear();
  asked_.clear();
  return prompt_.backlog().empty() ? plan_targets(budget, batch) : plan_prompt(budget, batch);
}

/// One row of logits, that of the prompt's last token, serves the first token of every target.
std::size_t Scoring::plan_prompt(std::size_t budget, std::vector<Run>& batch) {
  const std::span<const Token> backlog = prompt_.backlog();
  const std::size_t count = prompt_.run_size(std::min(backlog.size(), budget));
  if (count == backlog.size() && scored_ == 0) {
    ask(first_tokens_, count - 1);
    for (Score& score : scores_) {
      if (!score.tokens.empty()) asked_.push_back(&score);
    }
  }
  batch.push_back(prompt_.run(count, queries_));
  return std::min(count, budget);
}

/// Packs the targets end to end.
std::size_t Scoring::plan_targets(std::size_t budget, std::vector<Run>& batch) {
  std::erase_if(parts_, [&](const Part& part) { return part.target != next_target_; });
  queries_.reserve(std::min(budget, total_));  // The runs point into it.
  std::size_t used = 0;
  std::size_t planned = 0;
  for (std::size_t target = next_target_; target < scores_.size() && used < budget && planned < most_parts_; ++target) {
    Score& score = scores_[target];
    if (score.tokens.size() < 2) continue;
    if (planned == parts_.size()) parts_.push_back({target, prompt_.sequence->fork()});
    const Part& part = parts_[planned++];
    const std::span<const Token> backlog = backlog_of(part);
    const std::size_t count = std::min(backlog.size() - 1, budget - used);
    const std::size_t begin = score.tokens.size() - backlog.size();
    const std::size_t first_query = queries_.size();
    // After an eviction, some of these tokens have their scores already.
    for (std::size_t i = score.logprobs.size() - 1 - begin; i < count; ++i) {
      ask(backlog.subspan(i + 1, 1), i);
      asked_.push_back(&score);
    }
    batch.push_back({part.sequence.get(), backlog.first(count), std::span(queries_).subspan(first_query)});
    batch.back().media = prompt_.media.blocks();
    used += count;
  }
  return used;
}

/// The target's tokens that are not computed. Its last one never is, since nothing follows it.
std::span<const Token> Scoring::backlog_of(const Part& part) const {
  return std::span(scores_[part.target].tokens).subspan(part.sequence->size() - prompt_.size());
}

void Scoring::ask(std::span<const Token> tokens, std::size_t index) {
  queries_.push_back({.index = index, .logprobs = true, .targets = tokens, .temperature = options_.temperature});
}

void Scoring::computed(double /*seconds*/) {
  answered_ = true;
  if (parts_.empty()) return;
  next_target_ = parts_.back().target + (backlog_of(parts_.back()).size() == 1 ? 1 : 0);
  std::erase_if(parts_, [&](const Part& part) { return part.target != next_target_; });
}

void Scoring::record_answers() {
  auto asked = asked_.begin();
  for (Query& query : queries_) {
    const Answer& answer = checked_answer(runtime_, query);
    for (const float logprob : answer.target_logprobs) {
      Score& score = **asked++;
      score.greedy = score.greedy && answer.greedy == score.tokens[score.logprobs.size()];
      score.logprobs.push_back(logprob);
      score.logprob += logprob;
    }
  }
  scored_ += asked_.size();
  if (options_.progress) options_.progress(scored_, total_);
}

bool Scoring::economize() {
  if (parts_.size() < 2) return false;
  most_parts_ = parts_.size() / 2;
  parts_.resize(1);
  return true;
}

std::size_t Scoring::evict() {
  const std::size_t of_target = parts_.empty() ? 0 : parts_.front().sequence->size() - prompt_.size();
  parts_.clear();
  return prompt_.evict() + of_target;
}

}  // namespace dunnock::tasks
