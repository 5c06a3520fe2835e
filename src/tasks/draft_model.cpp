#include "tasks/draft_model.h"

#include <algorithm>
#include <utility>

#include "base/token_mask.h"
#include "dunnock/error.h"
#include "tasks/answers.h"
#include "tasks/draft_cost.h"
#include "tasks/stopwatch.h"

namespace dunnock::tasks {

DraftModel::DraftModel(Runtime draft, const Runtime& target)
    : runtime_(std::move(draft)), context_{{}, runtime_.new_sequence()} {
  target.require_same_vocabulary(runtime_, "draft model");
}

DraftModel::DraftModel(const DraftModel& other)
    : runtime_(other.runtime_), context_(other.context_.fork()), seconds_per_guess_(other.seconds_per_guess_) {}

DraftModel::Status DraftModel::follow(std::span<const Token> tokens) {
  if (tokens.empty() || tokens.size() > runtime_.context_limit) return Status::failed;
  const std::size_t common = common_prefix(tokens, context_.tokens);
  try {
    runtime_.check_tokens(tokens.subspan(common), "the draft model's input");
    context_.sequence->truncate(common);
    context_.tokens.assign(tokens.begin(), tokens.end());
    context_.truncate(tokens.size());
    // A few tokens ride along with the next guess, which saves a pass over the weights.
    const std::span<const Token> backlog = context_.backlog();
    if (backlog.size() <= 4) return Status::ready;
    Run run = {context_.sequence.get(), backlog.first(std::min(backlog.size() - 1, runtime_.chunk))};
    runtime_.executor->forward({&run, 1});
    return context_.backlog().size() <= 4 ? Status::ready : Status::behind;
  } catch (const Error&) {
    return Status::failed;
  }
}

std::optional<Token> DraftModel::guess(const Draw& draw) {
  const Stopwatch watch;
  std::vector<std::uint32_t> mask(draw.allowed.begin(), draw.allowed.end());
  if (!mask.empty()) mask.resize(base::mask_words(runtime_.vocabulary_size()));
  Query query = {.index = context_.backlog().size() - 1, .draw = draw};
  query.draw->allowed = mask;
  Run run = {context_.sequence.get(), context_.backlog(), {&query, 1}};
  try {
    runtime_.executor->forward({&run, 1});
    seconds_per_guess_ = settle_seconds(seconds_per_guess_, watch.seconds());
    return checked_answer(runtime_, query).drawn;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace dunnock::tasks
