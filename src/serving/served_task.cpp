#include "serving/served_task.h"

#include <array>
#include <utility>

#include "base/fail.h"

namespace dunnock::serving {

ServedTask::ServedTask(Batcher& batcher, PrefixCache& cache, std::vector<Token> prompt, std::optional<std::size_t> top,
                       Scope scope, Start start)
    : batcher_(batcher),
      cache_(cache),
      scope_(std::move(scope)),
      start_(std::move(start)),
      prompt_size_(prompt.size()),
      prefill_(batcher.runtime(), {{std::move(prompt), scope_.new_sequence(*batcher.runtime().executor)}, top}, {}),
      request_(prefill_, [this] { look_in_cache(); }) {
  batcher_.add(request_);
}

std::optional<Piece> ServedTask::poll(bool cancelled) {
  if (cancelled) {
    batcher_.withdraw(request_);
    if (!prefill_.done()) {
      // A client that gave up on a long prompt often sends it again.
      prefill_.poll(false);
      cache_.keep(prefill_.prompt(), std::array{prompt_size_}, scope_);
    }
    fail(ErrorKind::cancelled, "the request was cancelled");
  }
  return batcher_.poll(request_, [this](bool may_speculate) { return advance(may_speculate); });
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
  PrefixCache::Hit hit = cache_.find(prefill_.prompt().context.tokens, prefill_.prompt().top, scope_);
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
