#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "dunnock/results.h"
#include "tasks/constraint_cursor.h"
#include "tasks/context.h"
#include "tasks/decode_state.h"
#include "tasks/drafter.h"
#include "tasks/history.h"
#include "tasks/transcript.h"

namespace dunnock::tasks {

/// One candidate in the making. A step is `prepare`, `ask`, the executor's work, `answered` and `take_answers`.
class CandidateDecoder {
 public:
  CandidateDecoder(DecodeState& decode, std::size_t index, Context prompt);
  CandidateDecoder(const CandidateDecoder&) = delete;
  CandidateDecoder& operator=(const CandidateDecoder&) = delete;

  bool ended() const { return ended_; }

  /// During a step, its tokens end with the draft.
  Context& context() { return context_; }
  Candidate& candidate() { return candidate_; }

  /// How many tokens have to be computed before the pending one. Usually none.
  std::size_t behind() const { return size() - 1 - context_.sequence->size(); }

  /// Ends the candidate if it may not have another token, and returns its last piece. Otherwise it works out the mask
  /// and perhaps a draft, unless it has them already.
  std::optional<Piece> prepare(bool may_speculate);

  /// Takes the guesses off again, unchecked. Returns whether there were any.
  bool drop_draft();

  /// A query for the token after the pending one, and one for the token after each guess.
  std::span<Query> ask();

  /// Tells it that those queries hold their answers. Returns them.
  std::span<Query> answered();

  /// Generates a token from each answer, for as long as they equal the guesses, and rolls the rest back. It pauses at
  /// each piece, so that the reader may cancel right there.
  std::optional<Piece> take_answers();

 private:
  enum class Stage { unprepared, prepared, answered };

  /// The position without the draft.
  std::size_t size() const { return decode_.prompt_size + candidate_.tokens.size(); }
  Draw draw_after(std::size_t size, std::size_t guesses) const;
  bool take_answer(std::size_t index);
  Answer& answer_to(std::size_t index);
  bool end_if_due();
  void end(FinishReason reason);
  Piece cut_piece();

  DecodeState& decode_;
  std::size_t index_;
  Context context_;
  Transcript transcript_;
  ConstraintCursor constraint_;
  Drafter drafter_;
  History history_;
  Candidate candidate_;
  bool ended_ = false;
  std::size_t sent_bytes_ = 0;
  std::size_t sent_tokens_ = 0;

  // The current step.
  Stage stage_ = Stage::unprepared;
  std::vector<Query> queries_;
  std::size_t answers_taken_ = 0;
};

}  // namespace dunnock::tasks
