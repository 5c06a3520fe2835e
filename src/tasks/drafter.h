#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "tasks/draft_model.h"
#include "tasks/guide.h"
#include "tasks/pace.h"
#include "tasks/turn.h"

namespace dunnock::tasks {

/// Guesses one candidate's next tokens, for as long as checking them promises to pay.
///
/// A guess comes from the text that the constraint forces, else from an earlier place with the same last tokens, else
/// from a draft model. No guess can change the result: it only computes, ahead of time, logits that may be needed.
class Drafter {
 public:
  /// `model` may be null.
  Drafter(Turn& turn, std::size_t candidate, Guide& guide, const DraftModel* model);

  /// Appends up to `room` guesses to `tokens`, and has the guide suppose them.
  void draft(std::vector<Token>& tokens, std::size_t room);

  /// Takes the step's token at `place`. All before it were drafted.
  void learn(std::size_t place, Token token);

 private:
  struct Guess {
    Token token = 0;
    Odds* odds = nullptr;
    double cost = 0;
  };

  std::optional<Guess> next_guess(std::span<const Token> tokens, const Wager& wager);
  std::optional<Guess> forced_guess();
  std::optional<Guess> lookup_guess(std::span<const Token> tokens);
  std::optional<Guess> model_guess(std::span<const Token> tokens, const Wager& wager, double chance_to_beat);
  std::span<const std::uint32_t> mask() const { return guide_.mask(guesses_.size()); }
  std::optional<Guess> if_permitted(Guess guess) const;

  Turn& turn_;
  std::size_t candidate_;
  Guide& guide_;
  std::optional<DraftModel> model_;

  /// The step's draft, and then the guess that was not worth drafting: the step's last token checks it for free.
  std::vector<Guess> guesses_;
  std::vector<Token> forced_;  ///< What is left of the forced text, last token first.

  Odds forced_odds_{0.9};
  Odds last_forced_odds_{0.6};  ///< The model may join the end of forced text with what follows.
  Odds model_odds_{0.7};
  /// For repeats of 1, 2, 3-4, 5-8, 9-16 and more tokens.
  std::array<Odds, 6> lookup_odds_ = {Odds(0.1), Odds(0.25), Odds(0.45), Odds(0.7), Odds(0.85), Odds(0.95)};
};

}  // namespace dunnock::tasks
