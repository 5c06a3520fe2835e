#pragma once

#include <optional>
#include <span>

#include "tasks/context.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

/// A smaller model that follows a larger one's tokens and guesses the next. If it fails, it just stops guessing.
class DraftModel {
 public:
  /// Throws unless the two have the same vocabulary.
  DraftModel(Runtime draft, const Runtime& target);
  DraftModel(const DraftModel& other);

  enum class Status { ready, behind, failed };

  /// Keeps what it has of the start of `tokens`, and computes up to a chunk more, so that a step stays short.
  Status follow(std::span<const Token> tokens);

  /// Makes `draw`, for the tokens last followed, on its own logits. With the same random number as the larger model it
  /// agrees far more often than by an independent draw.
  std::optional<Token> guess(const Draw& draw);

  /// What a guess takes. 0 before the first.
  double seconds_per_guess() const { return seconds_per_guess_; }

 private:
  Runtime runtime_;
  Context context_;
  double seconds_per_guess_ = 0;
};

}  // namespace dunnock::tasks
