#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "dunnock/options.h"
#include "dunnock/scheduler.h"
#include "tasks/context.h"
#include "tasks/stopwatch.h"
#include "tasks/task.h"

namespace dunnock::tasks {

/// A prompt with its KV, and the scores of a start of it.
struct Prompt {
  Context context = {};
  std::optional<std::size_t> top = {};   ///< If set, it is scored, with this many alternatives for each token.
  std::vector<PromptScore> scores = {};  ///< From the second token on.
};

/// Computes every token of a prompt but the last, which stays pending. Cancelling throws.
class Prefill final : public Task {
 public:
  /// `progress` counts the last `appended` tokens.
  Prefill(const Runtime& runtime, Prompt prompt, Cancelled cancelled, Progress progress = {}, std::size_t appended = 0);

  Prompt& prompt() { return prompt_; }

  /// Goes on from more computed tokens of the same prompt, and lets a chunk end after `chunk_end` tokens.
  void resume(Prompt prompt, std::size_t chunk_end);

  /// Before the first step: leaves out the tokens past `size`.
  void shorten(std::size_t size);

  /// Adds this prefill to the timing of the decode that follows it.
  void add_to(Timing& timing) const;

  std::optional<Piece> poll(bool may_speculate) override;
  bool done() const override { return done_; }
  bool encode() override;
  std::size_t plan(std::size_t budget, std::vector<Run>& batch) override;
  void computed(double /*seconds*/) override { answered_ = true; }
  std::size_t evict() override { return prompt_.context.evict(); }

 private:
  const Runtime& runtime_;
  Prompt prompt_;
  Cancelled cancelled_;
  Progress progress_;
  std::size_t appended_;
  std::size_t tokens_;  ///< Those that count as prefilled.
  std::size_t chunk_end_ = 0;
  std::vector<Query> queries_;
  bool answered_ = false;
  bool done_ = false;
  Stopwatch watch_;
  double seconds_ = 0;
};

}  // namespace dunnock::tasks
