#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "dunnock/scheduler.h"
#include "serving/batcher.h"
#include "serving/prefix_cache.h"
#include "tasks/prefill.h"

namespace dunnock::serving {

/// One request's way through the scheduler: a prefill that starts from the cache, and then a decode or a score.
class ServedTask {
 public:
  /// Hands the computed prompt to the task that follows, and returns that task. It must outlive this object.
  using Start = std::function<tasks::Task&(tasks::Prompt& prompt)>;

  /// With `top`, the prompt is scored too. Throws if its tokens and its media do not agree.
  ServedTask(Batcher& batcher, PrefixCache& cache, MediaPrompt prompt, std::optional<std::size_t> top, Scope scope,
             Start start);
  ServedTask(const ServedTask&) = delete;
  ServedTask& operator=(const ServedTask&) = delete;
  ~ServedTask() { leave(); }

  /// Throws if `cancelled`.
  std::optional<Piece> poll(bool cancelled);
  void step();
  bool done() const { return done_; }

  const tasks::Prefill& prefill() const { return prefill_; }
  std::size_t cached_tokens() const { return cached_tokens_; }

  /// Once it is done: caches the prompt with a reply, which ends at `reply_end`.
  void keep_reply(tasks::Context context, std::size_t reply_end);

  /// Frees its KV and its place in line, and has no more use for the scheduler. Call it as soon as it is done.
  void leave();

 private:
  void look_in_cache();
  void keep_unfinished();
  std::optional<Piece> advance(bool may_speculate);

  Batcher& batcher_;
  PrefixCache& cache_;
  Scope scope_;
  Start start_;
  std::size_t prompt_size_;
  tasks::Prefill prefill_;
  Batcher::Request request_;
  std::size_t cached_tokens_ = 0;
  bool done_ = false;
  bool left_ = false;
};

}  // namespace dunnock::serving
