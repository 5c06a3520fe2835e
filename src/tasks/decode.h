#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/candidate_decoder.h"
#include "tasks/context.h"
#include "tasks/decode_state.h"
#include "tasks/task.h"

namespace dunnock::tasks {

/// Generates candidates after one prompt, which is computed and stored once.
class Decode final : public Task {
 public:
  /// Checks the options. `options.draft` and `options.cancel` are not read: `draft_model`, which may be null, and
  /// `cancelled` stand for them. `media` are those of the prompt.
  Decode(const Runtime& runtime, std::span<const Token> prompt, const DecodeOptions& options, Cancelled cancelled,
         DraftModel* draft_model = nullptr, std::span<const MediaSpan> media = {});

  /// How many of the prompt's tokens it goes on from. Token healing may leave out the last few.
  std::size_t prompt_size() const { return state_.prompt_size; }

  /// Takes the prompt, which need not be computed yet.
  void start(const Context& prompt);

  /// Once it is done. `prefilled` has the tokens and seconds of the prefills before it.
  Generation result(const Timing& prefilled);

  /// Once it is done: for each candidate, the prompt and its tokens.
  std::vector<Context> take_contexts();

  std::optional<Piece> poll(bool may_speculate) override;
  bool done() const override { return live_.empty(); }
  bool prefilling() const override;
  bool encode() override;
  std::size_t plan(std::size_t budget, std::vector<Run>& batch) override;
  void computed(double seconds) override;
  bool economize() override;
  std::size_t evict() override;

 private:
  std::size_t plan_shared_prompt(std::size_t budget, std::vector<Run>& batch);

  DecodeState state_;
  std::deque<CandidateDecoder> candidates_;
  std::vector<CandidateDecoder*> live_;
  /// Whether several candidates wait for the prompt, which the first of them computes for all.
  bool awaiting_prompt_ = false;
  bool gave_up_drafts_ = false;

  // The current step.
  std::vector<CandidateDecoder*> asked_;
  std::vector<Query> shared_queries_;  ///< Those of all candidates, while they wait for the prompt.
  std::size_t taken_ = 0;              ///< How many of `asked_` have taken their answers.
  std::size_t prepared_ = 0;           ///< How many of `live_` are prepared.
  bool measures_cost_ = false;         ///< Whether its time tells what a draft costs.
};

}  // namespace dunnock::tasks
