#include "tasks/prefill.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "tasks/answers.h"

namespace dunnock::tasks {

Prefill::Prefill(const Runtime& runtime, Prompt prompt, Cancelled cancelled, Progress progress, std::size_t appended)
    : runtime_(runtime),
      prompt_(std::move(prompt)),
      cancelled_(std::move(cancelled)),
      progress_(std::move(progress)),
      appended_(appended),
      tokens_(prompt_.context.backlog().size()) {
  // The token that was pending has been counted before. More than that waits after a rewind past a window.
  if (appended_ > 0 && tokens_ > appended_) --tokens_;
}

void Prefill::resume(Prompt prompt, std::size_t chunk_end) {
  prompt_ = std::move(prompt);
  tokens_ = prompt_.context.backlog().size();
  chunk_end_ = chunk_end;
  watch_ = {};
}

void Prefill::shorten(std::size_t size) {
  const std::size_t cut = prompt_.context.size() - size;
  prompt_.context.truncate(size);
  appended_ -= std::min(appended_, cut);
  tokens_ -= std::min(tokens_, cut);
}

void Prefill::add_to(Timing& timing) const {
  timing.prefill_tokens += tokens_;
  timing.prefill_seconds += seconds_;
}

std::optional<Piece> Prefill::poll(bool /*may_speculate*/) {
  if (done_) return std::nullopt;
  const std::size_t left = prompt_.context.backlog().size();
  if (std::exchange(answered_, false)) {
    for (Query& query : queries_) {
      Answer& answer = checked_answer(runtime_, query);
      prompt_.scores.push_back({answer.target_logprobs.front(), std::move(answer.top)});
    }
    if (progress_ && left > 1) progress_(appended_ - std::min(left, appended_), appended_);
  }
  if (cancelled_ && cancelled_()) fail(ErrorKind::cancelled, "the prefill was cancelled");
  if (left > 1) return std::nullopt;
  if (progress_) progress_(appended_, appended_);
  seconds_ = watch_.seconds();
  done_ = true;
  return std::nullopt;
}

bool Prefill::encode() {
  queries_.clear();
  answered_ = prompt_.context.encode(runtime_);  // So that `progress` is called between tiles.
  return answered_;
}

std::size_t Prefill::plan(std::size_t budget, std::vector<Run>& batch) {
  const std::span<const Token> backlog = prompt_.context.backlog();
  const std::size_t begin = prompt_.context.sequence->size();
  std::size_t count = std::min(backlog.size() - 1, budget);
  if (begin < chunk_end_) count = std::min(count, chunk_end_ - begin);
  // The next question about a picture starts from its end, and a recurrent state is kept only where a chunk ends.
  if (const std::size_t end = prompt_.context.media.end(); begin + 1 < end) count = std::min(count, end - 1 - begin);
  count = prompt_.context.run_size(count);

  queries_.clear();
  for (std::size_t i = 0; prompt_.top && i < count; ++i) {
    if (begin + i < prompt_.scores.size()) continue;  // It was scored before an eviction.
    queries_.push_back({.index = i, .logprobs = true, .targets = backlog.subspan(i + 1, 1), .top = *prompt_.top});
  }
  if (count > 0) batch.push_back(prompt_.context.run(count, queries_));
  return std::min(count, budget);
}

}  // namespace dunnock::tasks
