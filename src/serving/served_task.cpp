#include "serving/served_task.h"

#include <array>
#include <utility>

#include "base/fail.h"

namespace dunnock::serving {
namespace {

tasks::Context context_of(const tasks::Runtime& runtime, MediaPrompt prompt, const Scope& scope) {
  tasks::Context context = {std::move(prompt.tokens),
                            scope.adapter ? scope.adapter->new_sequence() : runtime.executor->new_sequence()};
  context.media.append(runtime, context.tokens, prompt.media);
  return context;
}

}  // namespace

ServedTask::ServedTask(Batcher& batcher, PrefixCache& cache, MediaPrompt prompt, std::optional<std::size_t> top,
                       Scope scope, Start start)
    : batcher_(batcher),
      cache_(cache),
      scope_(std::move(scope)),
      start_(std::move(start)),
      prompt_size_(prompt.tokens.size()),
      prefill_(batcher.runtime(), {context_of(batcher.runtime(), std::move(prompt), scope_), top}, {}),
      request_(prefill_, [this] { look_in_cache(); }) {
  batcher_.add(request_);
}

std::optional<Piece> ServedTask::poll(bool cancelled) {
  if (cancelled) {
    batcher_.withdraw(request_);
    if (!prefill_.done()) keep_unfinished();
    fail(ErrorKind::cancelled, "the request was cancelled");
  }
  return batcher_.poll(request_, [this](bool may_speculate) { return advance(may_speculate); });
}

/// A client that gave up on a long prompt often sends it again.
void ServedTask::keep_unfinished() {
  prefill_.poll(false);
  prefill_.prompt().context.media.forget_unfinished(batcher_.runtime());
  cache_.keep(prefill_.prompt(), std::array{prompt_size_}, scope_);
}

void ServedTask::step() {
  if (!done_) batcher_.step_for(request_);
}

void ServedTask::leave() {
  if (std::exchange(left_, true)) return;
  batcher_.withdraw(request_);
  request_.task->evict();
  batcher_.remove(request_);
}

/// This waits until the request's first step, since others may add to the cache while it is queued.
void ServedTask::look_in_cache() {
  if (prefill_.done()) return;
  PrefixCache::Hit hit = cache_.find(prefill_.prompt().context, prefill_.prompt().top, scope_);
  cached_tokens_ = hit.prompt.context.sequence->size();
  // A recurrent state can be resumed only where a chunk ended. So a chunk ends where this prompt stops matching the
  // cached one, and the next request with that start finds a state there.
  prefill_.resume(std::move(hit.prompt), hit.shared);
}

std::optional<Piece> ServedTask::advance(bool may_speculate) {
  if (!prefill_.done()) {
    prefill_.poll(false);
    if (!prefill_.done()) return std::nullopt;
    cache_.keep(prefill_.prompt(), std::array{prompt_size_}, scope_);
    request_.task = &start_(prefill_.prompt());
    prefill_.prompt().context = {};
  }
  std::optional<Piece> piece = request_.task->poll(may_speculate);
  done_ = request_.task->done();
  return piece;
}

void ServedTask::keep_reply(tasks::Context context, std::size_t reply_end) {
  if (reply_end <= prompt_size_) return;
  const tasks::Prompt whole = {std::move(context), prefill_.prompt().top, std::move(prefill_.prompt().scores)};
  cache_.keep(whole, std::array{prompt_size_, reply_end}, scope_);
}

}  // namespace dunnock::serving
