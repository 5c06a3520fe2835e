#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dunnock/constraint.h"
#include "tasks/decode_state.h"

namespace dunnock::tasks {

/// One candidate's constraint and token healing, and their masks for one step. With neither it permits everything.
///
/// Drafted tokens go into a copy of the state, so the candidate's own is advanced only by generated tokens.
class ConstraintCursor {
 public:
  /// Its time counts in the decode's `constraint_seconds`.
  explicit ConstraintCursor(DecodeState& decode);

  /// Computes the mask of the next token, and forgets the last draft.
  void begin_step();

  /// Whether the text is complete and nothing may follow, not even an end token, since the model has none.
  bool exhausted();

  /// Goes on as if `token` had been generated. Returns false, which ends the draft, if no token could follow it.
  bool advance_draft(Token token);

  /// The mask of the token that follows the first `drafted` tokens. Valid until the next step.
  std::span<const std::uint32_t> mask(std::size_t drafted) const;

  /// The text that is forced after the draft.
  std::string forced_text();

  /// Takes a generated token.
  void advance(Token token);

 private:
  using Mask = std::vector<std::uint32_t>;

  Mask mask_of(ConstraintState& state) const;

  const Runtime& runtime_;
  double& seconds_;
  std::unique_ptr<ConstraintState> state_;
  std::unique_ptr<ConstraintState> drafted_;
  std::vector<Mask> masks_;
};

}  // namespace dunnock::tasks
