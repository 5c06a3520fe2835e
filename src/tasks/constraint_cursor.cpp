#include "tasks/constraint_cursor.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/token_mask.h"
#include "tasks/stopwatch.h"

namespace dunnock::tasks {
namespace {

bool permits_any(std::span<const std::uint32_t> mask) {
  return std::any_of(mask.begin(), mask.end(), [](std::uint32_t word) { return word != 0; });
}

}  // namespace

ConstraintCursor::ConstraintCursor(DecodeState& decode)
    : runtime_(decode.runtime), seconds_(decode.timing.constraint_seconds) {
  if (decode.options.constraint) {
    runtime_.require_tokenizer();
    const Timed timed(seconds_);
    state_ = decode.options.constraint->start(runtime_.tokenizer);
    if (!state_) fail(ErrorKind::bad_output, "the constraint gave no state to start from");
  }
  if (!decode.healing.bytes.empty()) state_ = healing_state(runtime_, decode.healing.bytes, std::move(state_));
}

void ConstraintCursor::begin_step() {
  if (!state_) return;
  const Timed timed(seconds_);
  drafted_.reset();
  masks_.clear();
  masks_.push_back(mask_of(*state_));
}

bool ConstraintCursor::exhausted() { return state_ && !permits_any(masks_.front()) && state_->complete(); }

bool ConstraintCursor::advance_draft(Token token) {
  if (!state_) return true;
  const Timed timed(seconds_);
  try {
    if (!drafted_) drafted_ = state_->clone();
    if (!drafted_) return false;
    drafted_->advance(token);
    masks_.push_back(mask_of(*drafted_));
  } catch (const std::exception&) {
    // A mere guess must not fail the call. If the token is really generated, the error comes again.
    return false;
  }
  return permits_any(masks_.back());
}

std::span<const std::uint32_t> ConstraintCursor::mask(std::size_t drafted) const {
  return state_ ? masks_[drafted] : std::span<const std::uint32_t>();
}

std::string ConstraintCursor::forced_text() {
  if (!state_) return {};
  const Timed timed(seconds_);
  return (drafted_ ? drafted_ : state_)->forced_text();
}

void ConstraintCursor::advance(Token token) {
  if (!state_ || runtime_.is_end(token)) return;
  const Timed timed(seconds_);
  state_->advance(token);
}

ConstraintCursor::Mask ConstraintCursor::mask_of(ConstraintState& state) const {
  const std::size_t vocabulary = runtime_.vocabulary_size();
  Mask mask(base::mask_words(std::max(vocabulary, runtime_.tokenizer->size())));
  state.allow(mask);

  // The tokenizer may know ids for which the model has no logit.
  mask.resize(base::mask_words(vocabulary));
  if (vocabulary % 32 != 0) mask.back() &= (1U << (vocabulary % 32)) - 1;

  const bool complete = state.complete();
  for (const Token end : runtime_.end_tokens) base::set_allowed(mask, end, complete);
  return mask;
}

}  // namespace dunnock::tasks
