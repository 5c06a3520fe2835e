#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/context.h"
#include "tasks/task.h"

namespace dunnock::tasks {

/// Scores targets as continuations of one prompt. Cancelling throws.
class Scoring final : public Task {
 public:
  /// Tokenizes and checks the targets. `options.cancel` is not read: `cancelled` stands for it.
  Scoring(const Runtime& runtime, std::size_t prompt_size, const std::vector<Input>& targets, ScoreOptions options,
          Cancelled cancelled);

  /// Takes the prompt, which need not be computed yet.
  void start(Context prompt);

  std::vector<Score> result() { return std::move(scores_); }

  std::optional<Piece> poll(bool may_speculate) override;
  bool done() const override { return scored_ == total_; }
  bool encode() override { return prompt_.encode(runtime_); }
  std::size_t plan(std::size_t budget, std::vector<Run>& batch) override;
  void computed(double seconds) override;
  bool economize() override;
  std::size_t evict() override;

 private:
  /// A target that is in the batch, or that the last batch left unfinished.
  struct Part {
    std::size_t target = 0;
    std::unique_ptr<Sequence> sequence = {};
  };

  std::size_t plan_prompt(std::size_t budget, std::vector<Run>& batch);
  std::size_t plan_targets(std::size_t budget, std::vector<Run>& batch);
  std::span<const Token> backlog_of(const Part& part) const;
  void ask(std::span<const Token> tokens, std::size_t index);
  void record_answers();

  const Runtime& runtime_;
  ScoreOptions options_;
  Cancelled cancelled_;
  std::vector<Score> scores_;
  std::vector<Token> first_tokens_;  ///< Of the targets that have any.
  Context prompt_;
  std::size_t total_ = 0;
  std::size_t scored_ = 0;
  std::size_t most_parts_;
  std::size_t next_target_ = 0;  ///< The first that has tokens left to compute.

  // The current step.
  std::vector<Part> parts_;
  std::vector<Query> queries_;
  std::vector<Score*> asked_;  ///< One for each token that the queries ask about.
  bool answered_ = false;
};

}  // namespace dunnock::tasks
