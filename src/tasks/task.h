#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "dunnock/executor.h"
#include "dunnock/results.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

/// A prefill, decode or score in progress. It never calls the executor itself, so whoever drives it can pause it, or
/// put other work in the same batch. A step is `poll` until that returns nothing, and then either `encode`, or `plan`,
/// `forward` and `computed`.
///
/// A task works on its own copy of the tokens and the KV. After an exception, drop it, and nothing has changed.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// Uses the answers of the last step, and prepares the next. The caller's code runs here, and nowhere else.
  virtual std::optional<Piece> poll(bool may_speculate) = 0;

  virtual bool done() const = 0;

  /// Whether the next step computes tokens that are known already, and so needs a budget.
  virtual bool prefilling() const { return true; }

  /// Encodes a tile of a picture or a sound, if the next runs need one. Returns whether it did, which ends the step.
  virtual bool encode() = 0;

  /// Appends the runs of the next step, and returns how much of `budget` they take. They pass it only to finish a
  /// bidirectional block. After a `forward` that failed, it may be called again.
  virtual std::size_t plan(std::size_t budget, std::vector<Run>& batch) = 0;

  /// Tells it that `forward` has answered those runs.
  virtual void computed(double seconds) = 0;

  /// Makes the next plan smaller than the last, such as by dropping its guesses. Returns whether it could.
  virtual bool economize() { return false; }

  /// Frees its KV, and keeps its tokens. Returns how many of them it has to compute again.
  virtual std::size_t evict() = 0;
};

/// Runs one step of these tasks as one batch, each with a whole chunk as its budget.
void step(const Runtime& runtime, const std::vector<Task*>& tasks);

/// Steps them to their end, without speculation. Any pieces are dropped.
void run(const Runtime& runtime, std::vector<Task*> tasks);

}  // namespace dunnock::tasks
