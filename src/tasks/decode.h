#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "tasks/branch.h"
#include "tasks/context.h"
#include "tasks/draft_model.h"
#include "tasks/runtime.h"
#include "tasks/turn.h"

namespace dunnock::tasks {

/// A decode in progress. It says which runs it wants and takes their results, so that whoever drives it can put other
/// work in the same batch:
///
///     for (auto runs = decode.plan(); !runs.empty(); runs = decode.plan()) {
///       executor.forward(runs);
///       decode.take(seconds_that_took);
///     }
///     Decode::Result result = decode.finish();
///
/// It works on forks of the prompt. After an exception, drop it, and nothing has changed.
class Decode {
 public:
  struct Result {
    Generation generation = {};
    std::vector<Context> contexts = {};  ///< For each candidate, the prompt and its tokens.
  };

  /// `options.draft` and `options.cancel` are not read: `draft_model`, which may be null, and `cancelled` stand for
  /// them.
  Decode(const Runtime& runtime, const Context& prompt, const DecodeOptions& options, PieceCallback on_piece,
         Cancelled cancelled, DraftModel* draft_model = nullptr);
  Decode(const Decode&) = delete;
  Decode& operator=(const Decode&) = delete;

  /// The runs of the next step. None once every candidate has ended.
  std::span<Run> plan();

  /// Takes the answers that `forward` left in those runs.
  void take(double forward_seconds);

  /// In place of `take`, after `forward` ran out of memory: forgets the step, and drafts no more. Returns false if the
  /// step held no draft, so that planning it again would not help.
  bool give_up_drafting();

  Result finish();

  /// Drives it to the end, alone in its batches.
  Result run();

 private:
  /// A branch's share of `queries_`.
  struct Asked {
    Branch* branch = nullptr;
    std::size_t first = 0;
    std::size_t count = 0;
  };

  void plan_together();
  void plan_apart();
  bool plan_catching_up(Context& context);
  void ask(Branch& branch);
  std::span<Query> queries_of(const Asked& asked) { return std::span(queries_).subspan(asked.first, asked.count); }
  void record_time(double forward_seconds);

  Turn turn_;
  std::vector<std::unique_ptr<Branch>> branches_;
  std::vector<Branch*> live_;
  bool drafting_ = true;
  bool together_;  ///< Whether several candidates still wait for the prompt's last logits, which are computed once.

  // The current step.
  std::vector<Run> runs_;
  std::vector<Query> queries_;
  std::vector<Asked> asked_;
};

}  // namespace dunnock::tasks
