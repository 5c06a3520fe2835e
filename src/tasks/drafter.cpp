#include "tasks/drafter.h"

#include <algorithm>
#include <bit>
#include <string>

#include "base/utf8.h"
#include "tasks/answers.h"

namespace dunnock::tasks {
namespace {

constexpr std::size_t longest_draft = 15;

/// Enough forced text for any draft. A constraint may force a whole page.
constexpr std::size_t most_forced_bytes = 512;

}  // namespace

Drafter::Drafter(DecodeState& decode, std::size_t candidate, ConstraintCursor& constraint)
    : decode_(decode), candidate_(candidate), constraint_(constraint) {}

void Drafter::draft(std::vector<Token>& tokens, std::size_t room) {
  guesses_.clear();
  forced_.clear();
  if (decode_.draft_cost.wants_plain_step()) return;

  DraftPlan plan;
  while (guesses_.size() < std::min(room, longest_draft)) {
    const std::optional<Guess> guess = next_guess(tokens, plan);
    if (!guess) return;
    guesses_.push_back(*guess);
    // No logits are ever wanted after an end token.
    if (decode_.runtime.is_end(guess->token) || !plan.gains_by(guess->rate->chance(), guess->cost)) return;
    if (!constraint_.advance_draft(guess->token)) return;
    plan.add(guess->rate->chance(), guess->cost);
    tokens.push_back(guess->token);
  }
}

void Drafter::learn(std::size_t index, Token token) {
  if (index < guesses_.size()) guesses_[index].rate->record(guesses_[index].token == token);
}

std::optional<Drafter::Guess> Drafter::next_guess(std::span<const Token> tokens, const DraftPlan& plan) {
  std::optional<Guess> guess;
  if (decode_.options.speculate == Speculation::lookup) {
    guess = forced_guess();
    if (guess) return guess;
    guess = lookup_guess(tokens);
  }
  const std::optional<Guess> better = model_guess(tokens, plan, guess ? guess->rate->chance() : 0);
  return better ? better : guess;
}

std::optional<Drafter::Guess> Drafter::forced_guess() {
  if (forced_.empty()) {
    std::string text = constraint_.forced_text().substr(0, most_forced_bytes);
    // The bytes may begin or end inside a character, and a tokenizer takes only whole ones.
    text.resize(base::valid_utf8_prefix(text));
    if (text.empty()) return std::nullopt;
    const Timed timed(decode_.timing.draft_seconds);
    forced_ = decode_.runtime.tokenizer->encode(text, {.control_tokens = false, .at_start = false});
    if (forced_.empty()) return std::nullopt;
    std::reverse(forced_.begin(), forced_.end());
  }
  const Token token = forced_.back();
  forced_.pop_back();
  const auto guess =
      if_permitted({token, forced_.empty() ? &last_forced_rate_ : &forced_rate_, decode_.draft_cost.check_cost()});
  if (!guess) forced_.clear();
  return guess;
}

std::optional<Drafter::Guess> Drafter::lookup_guess(std::span<const Token> tokens) {
  const Timed timed(decode_.timing.draft_seconds);
  if (guesses_.empty()) repeats_.extend(tokens);
  const std::optional<Repeat> repeat = find_repeat(repeats_, tokens);
  if (!repeat) return std::nullopt;
  return if_permitted(
      {repeat->next, &lookup_rate_.at(std::bit_width(repeat->length - 1)), decode_.draft_cost.check_cost()});
}

std::optional<Drafter::Guess> Drafter::model_guess(std::span<const Token> tokens, const DraftPlan& plan,
                                                   double chance_to_beat) {
  if (decode_.draft_model == nullptr || model_failed_) return std::nullopt;
  const double seconds = (model_ ? *model_ : *decode_.draft_model).seconds_per_guess();
  const double cost = decode_.draft_cost.check_cost() + decode_.draft_cost.cost_of(seconds);
  if (model_rate_.chance() <= chance_to_beat || !plan.gains_by(model_rate_.chance(), cost)) {
    // A model that is left out learns nothing, so a bad run is forgiven in time.
    if (guesses_.empty()) model_rate_.fade();
    return std::nullopt;
  }
  const Timed timed(decode_.timing.draft_seconds);
  if (!model_follows(tokens)) return std::nullopt;
  const std::optional<Token> token = model_->guess(decode_.draw(candidate_, tokens, mask()));
  model_failed_ = !token;
  return token ? if_permitted({*token, &model_rate_, cost}) : std::nullopt;
}

/// The prompt is computed once, before any candidate takes its copy of the draft model.
bool Drafter::model_follows(std::span<const Token> tokens) {
  using enum DraftModel::Status;
  DraftModel::Status status = model_ ? ready : decode_.draft_model->follow(tokens.first(decode_.prompt_size));
  if (status == ready) {
    if (!model_) model_.emplace(*decode_.draft_model);
    status = model_->follow(tokens);
  }
  model_failed_ = status == failed;
  return status == ready;
}

std::optional<Drafter::Guess> Drafter::if_permitted(Guess guess) const {
  return decode_.runtime.in_vocabulary(guess.token) && permits(mask(), guess.token) ? std::optional(guess)
                                                                                    : std::nullopt;
}

}  // namespace dunnock::tasks
