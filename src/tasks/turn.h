#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/pace.h"
#include "tasks/runtime.h"
#include "tasks/stopwatch.h"
#include "tasks/transcript.h"

namespace dunnock::tasks {

/// What the candidates of one decode share.
struct Turn {
  /// Checks the options, and fills in what they leave unset.
  Turn(Runtime runtime, DecodeOptions options, std::size_t prompt_size, PieceCallback on_piece, Cancelled cancelled);

  /// What decides a candidate's token after `history`, beside the logits.
  Draw draw(std::size_t candidate, std::span<const Token> history, std::span<const std::uint32_t> mask) const {
    return {&sampling, history, prompt_size, mask, seed, candidate, history.size()};
  }

  bool wants_logprobs() const { return options.logprobs || options.top_logprobs > 0; }

  const Stopwatch watch;
  const Runtime runtime;
  const DecodeOptions options;
  const std::size_t prompt_size;
  const SamplingOptions sampling;
  const std::uint64_t seed;
  const Stops stops;
  const PieceCallback on_piece;
  const Cancelled cancelled;

  Timing timing;
  Pace pace;
};

}  // namespace dunnock::tasks
