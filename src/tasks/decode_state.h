#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/draft_cost.h"
#include "tasks/draft_model.h"
#include "tasks/healing.h"
#include "tasks/runtime.h"
#include "tasks/stopwatch.h"
#include "tasks/transcript.h"

namespace dunnock::tasks {

/// What the candidates of one decode share.
struct DecodeState {
  /// Checks the options, and fills in what they leave unset.
  DecodeState(const Runtime& runtime, DecodeOptions options, std::span<const Token> prompt,
              std::span<const MediaSpan> media, Cancelled cancelled);

  /// What decides a candidate's token after `history`, beside the logits.
  Draw draw(std::size_t candidate, std::span<const Token> history, std::span<const std::uint32_t> mask) const {
    return {&sampling, history, prompt_size, mask, seed, candidate, history.size()};
  }

  bool wants_logprobs() const { return options.logprobs || options.top_logprobs > 0; }

  const Runtime& runtime;
  const DecodeOptions options;
  const Healing healing;
  const std::size_t prompt_size;
  const SamplingOptions sampling;
  const std::uint64_t seed;
  const Stops stops;
  const Cancelled cancelled;

  Stopwatch watch;
  Timing timing;
  DraftCost draft_cost;
  DraftModel* draft_model = nullptr;  ///< Follows the prompt, for the candidates to copy.
};

}  // namespace dunnock::tasks
