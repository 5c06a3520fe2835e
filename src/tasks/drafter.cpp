#include "tasks/drafter.h"

#include <algorithm>
#include <bit>
#include <string>

#include "base/utf8.h"
#include "tasks/answers.h"
#include "tasks/lookup.h"

namespace dunnock::tasks {
namespace {

constexpr std::size_t longest_draft = 15;

/// Enough forced text for any draft. A constraint may force a whole page.
constexpr std::size_t most_forced_bytes = 512;

}  // namespace

Drafter::Drafter(Turn& turn, std::size_t candidate, Guide& guide, const DraftModel* model)
    : turn_(turn), candidate_(candidate), guide_(guide) {
  if (model != nullptr) model_.emplace(*model);
}

void Drafter::draft(std::vector<Token>& tokens, std::size_t room) {
  guesses_.clear();
  forced_.clear();
  if (turn_.pace.wants_plain_step()) return;

  Wager wager;
  while (guesses_.size() < std::min(room, longest_draft)) {
    const std::optional<Guess> guess = next_guess(tokens, wager);
    if (!guess) return;
    guesses_.push_back(*guess);
    // No logits are ever wanted after an end token.
    if (turn_.runtime.is_end(guess->token) || !wager.gains_by(guess->odds->chance(), guess->cost)) return;
    if (!guide_.suppose(guess->token)) return;
    wager.add(guess->odds->chance(), guess->cost);
    tokens.push_back(guess->token);
  }
}

void Drafter::learn(std::size_t place, Token token) {
  if (place < guesses_.size()) guesses_[place].odds->record(guesses_[place].token == token);
}

std::optional<Drafter::Guess> Drafter::next_guess(std::span<const Token> tokens, const Wager& wager) {
  std::optional<Guess> guess;
  if (turn_.options.speculate == Speculation::lookup) {
    guess = forced_guess();
    if (guess) return guess;
    guess = lookup_guess(tokens);
  }
  const std::optional<Guess> better = model_guess(tokens, wager, guess ? guess->odds->chance() : 0);
  return better ? better : guess;
}

std::optional<Drafter::Guess> Drafter::forced_guess() {
  if (forced_.empty()) {
    std::string text = guide_.forced_text().substr(0, most_forced_bytes);
    // The bytes may begin or end inside a character, and a tokenizer takes only whole ones.
    text.resize(base::valid_utf8_prefix(text));
    if (text.empty()) return std::nullopt;
    const Timed timed(turn_.timing.draft_seconds);
    forced_ = turn_.runtime.tokenizer->encode(text, {.control_tokens = false, .at_start = false});
    if (forced_.empty()) return std::nullopt;
    std::reverse(forced_.begin(), forced_.end());
  }
  const Token token = forced_.back();
  forced_.pop_back();
  const auto guess =
      if_permitted({token, forced_.empty() ? &last_forced_odds_ : &forced_odds_, turn_.pace.check_cost()});
  if (!guess) forced_.clear();
  return guess;
}

std::optional<Drafter::Guess> Drafter::lookup_guess(std::span<const Token> tokens) {
  const Timed timed(turn_.timing.draft_seconds);
  const std::optional<Repeat> repeat = find_repeat(tokens);
  if (!repeat) return std::nullopt;
  return if_permitted({repeat->next, &lookup_odds_.at(std::bit_width(repeat->length - 1)), turn_.pace.check_cost()});
}

std::optional<Drafter::Guess> Drafter::model_guess(std::span<const Token> tokens, const Wager& wager,
                                                   double chance_to_beat) {
  if (!model_) return std::nullopt;
  const double cost = turn_.pace.check_cost() + turn_.pace.cost_of(model_->seconds_per_guess());
  if (model_odds_.chance() <= chance_to_beat || !wager.gains_by(model_odds_.chance(), cost)) {
    // A model that is left out learns nothing, so a bad run is forgiven in time.
    if (guesses_.empty()) model_odds_.fade();
    return std::nullopt;
  }
  const Timed timed(turn_.timing.draft_seconds);
  const std::optional<Token> token =
      model_->follow(tokens, turn_.cancelled) ? model_->guess(turn_.draw(candidate_, tokens, mask())) : std::nullopt;
  if (!token) {
    model_.reset();
    return std::nullopt;
  }
  return if_permitted({*token, &model_odds_, cost});
}

std::optional<Drafter::Guess> Drafter::if_permitted(Guess guess) const {
  return turn_.runtime.in_vocabulary(guess.token) && permits(mask(), guess.token) ? std::optional(guess) : std::nullopt;
}

}  // namespace dunnock::tasks
