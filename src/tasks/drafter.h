#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "tasks/constraint_cursor.h"
#include "tasks/decode_state.h"
#include "tasks/draft_cost.h"
#include "tasks/draft_model.h"
#include "tasks/ngram_index.h"

namespace dunnock::tasks {

/// Guesses one candidate's next tokens, for as long as checking them promises to pay.
///
/// A guess comes from the text that the constraint forces, else from an earlier place with the same last tokens, else
/// from a draft model. No guess can change the result: it only computes, ahead of time, logits that may be needed.
class Drafter {
 public:
  Drafter(DecodeState& decode, std::size_t candidate, ConstraintCursor& constraint);

  /// Appends up to `room` guesses to `tokens`, and moves the constraint's draft past them.
  void draft(std::vector<Token>& tokens, std::size_t room);

  /// In place of `draft`, for a step without guesses.
  void skip() { guesses_.clear(); }

  /// Takes the step's token at `index`. All before it were drafted.
  void learn(std::size_t index, Token token);

 private:
  struct Guess {
    Token token = 0;
    AcceptanceRate* rate = nullptr;
    double cost = 0;
  };

  std::optional<Guess> next_guess(std::span<const Token> tokens, const DraftPlan& plan);
  std::optional<Guess> forced_guess();
  std::optional<Guess> lookup_guess(std::span<const Token> tokens);
  std::optional<Guess> model_guess(std::span<const Token> tokens, const DraftPlan& plan, double chance_to_beat);
  bool model_follows(std::span<const Token> tokens);
  std::span<const std::uint32_t> mask() const { return constraint_.mask(guesses_.size()); }
  std::optional<Guess> if_permitted(Guess guess) const;

  DecodeState& decode_;
  std::size_t candidate_;
  ConstraintCursor& constraint_;
  NgramIndex repeats_{1};
  std::optional<DraftModel> model_;
  bool model_failed_ = false;

  /// The step's draft, and then the guess that was not worth drafting: the step's last token checks it for free.
  std::vector<Guess> guesses_;
  std::vector<Token> forced_;  ///< What is left of the forced text, last token first.

  AcceptanceRate forced_rate_{0.9};
  AcceptanceRate last_forced_rate_{0.6};  ///< The model may join the end of forced text with what follows.
  AcceptanceRate model_rate_{0.7};
  /// For repeats of 1, 2, 3-4, 5-8, 9-16 and more tokens.
  std::array<AcceptanceRate, 6> lookup_rate_ = {AcceptanceRate(0.1), AcceptanceRate(0.25), AcceptanceRate(0.45),
                                                AcceptanceRate(0.7), AcceptanceRate(0.85), AcceptanceRate(0.95)};
};

}  // namespace dunnock::tasks
