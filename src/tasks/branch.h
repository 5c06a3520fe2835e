#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "dunnock/results.h"
#include "tasks/context.h"
#include "tasks/drafter.h"
#include "tasks/guide.h"
#include "tasks/transcript.h"
#include "tasks/turn.h"

namespace dunnock::tasks {

/// One candidate in the making. A step is `begin_step`, perhaps `draft`, `ask`, the executor's work, and `take`.
class Branch {
 public:
  Branch(Turn& turn, std::size_t index, Context prompt, const DraftModel* draft_model);
  Branch(const Branch&) = delete;
  Branch& operator=(const Branch&) = delete;

  bool ended() const { return ended_; }

  /// During a step, its tokens end with the draft.
  Context& context() { return context_; }
  Candidate& candidate() { return candidate_; }

  /// Ends the candidate if it may not have another token.
  void begin_step();

  /// Appends guesses to the context.
  void draft();

  /// Takes them off again, unchecked. Returns whether there were any.
  bool drop_draft();

  /// Appends a query for the token after the pending one, and one for the token after each guess.
  void ask(std::vector<Query>& queries) const;

  /// Generates a token from each answer, for as long as they equal the guesses. The rest is rolled back.
  void take(std::span<Query> queries);

 private:
  /// The position without the draft.
  std::size_t size() const { return turn_.prompt_size + candidate_.tokens.size(); }
  std::size_t room() const;
  Draw draw_after(std::size_t size, std::size_t guesses) const;
  Answer& answer_to(Query& query, std::size_t place);
  void generate(Answer& answer);
  bool end_if_due();
  void end(FinishReason reason);
  void send_piece();

  Turn& turn_;
  std::size_t index_;
  Context context_;
  Transcript transcript_;
  Guide guide_;
  Drafter drafter_;
  Candidate candidate_;
  bool ended_ = false;
  std::size_t sent_bytes_ = 0;
  std::size_t sent_tokens_ = 0;
};

}  // namespace dunnock::tasks
