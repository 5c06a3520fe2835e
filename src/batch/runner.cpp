#include "batch/runner.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <list>

#include "base/fail.h"
#include "base/os/memory.h"
#include "tasks/context.h"

namespace dunnock::batch {
namespace {

constexpr std::size_t cache_entries = 32;
constexpr std::size_t least_tokens_worth_a_wait = 16;

class Runner {
 public:
  // Nobody waits for single tokens, so prompts need not make way for replies.
  Runner(const Model& model, std::size_t parallel)
      : parallel_(parallel),
        scheduler_(model, {.parallel = parallel,
                           .shared_chunk = SIZE_MAX,
                           .cache_entries = cache_entries,
                           .cache_bytes = base::available_memory() / 4}) {}

  bool idle() const { return running_.empty(); }
  void step() { scheduler_.step(); }

  void poll() {
    running_.remove_if([this](Running& running) { return advance(running); });
  }

  void fill(const std::function<std::unique_ptr<Work>()>& next) {
    while (running_.size() < parallel_) {
      if (!waiting_) waiting_ = next();
      if (!waiting_ || should_wait(*waiting_)) return;
      running_.push_back({.work = std::move(waiting_)});
      if (advance(running_.back())) running_.pop_back();
    }
  }

 private:
  struct Running {
    std::unique_ptr<Work> work = {};
    bool cached = false;
  };

  /// Returns whether it has ended.
  bool advance(Running& running) {
    Work& work = *running.work;
    try {
      const bool ended = work.poll(scheduler_);
      if ((ended || work.prefilled()) && !std::exchange(running.cached, true)) {
        cached_prompts_.push_back(work.prompt());
        if (cached_prompts_.size() > cache_entries) cached_prompts_.pop_front();
      }
      return ended;
    } catch (const Error& error) {
      work.on_error(error);
      return true;
    }
  }

  static std::size_t common_prefix(const MediaPrompt& a, const MediaPrompt& b) {
    return tasks::common_prefix(a.tokens, a.media, b.tokens, b.media);
  }

  /// Whether another request is computing a start of this prompt, which they would otherwise both compute.
  bool should_wait(const Work& work) const {
    std::size_t cached = 0;
    // A recurrent state is kept at a shared start only once a second prompt has shown where that ends.
    if (cached_prompts_.size() >= 2) {
      for (const auto& prompt : cached_prompts_) cached = std::max(cached, common_prefix(prompt, work.prompt()));
    }
    return std::ranges::any_of(running_, [&](const Running& other) {
      return !other.cached && common_prefix(other.work->prompt(), work.prompt()) >= cached + least_tokens_worth_a_wait;
    });
  }

  std::size_t parallel_;
  Scheduler scheduler_;
  std::list<Running> running_;  ///< After `scheduler_`, which must outlive their streams.
  std::unique_ptr<Work> waiting_;
  std::deque<MediaPrompt> cached_prompts_;
};

}  // namespace

void run_all(const Model& model, const ManyOptions& options, const std::function<std::unique_ptr<Work>()>& next,
             const std::function<void()>& after_poll) {
  if (options.parallel == 0) fail(ErrorKind::invalid_argument, "parallel must be at least 1");
  for (Runner runner(model, options.parallel);; runner.step()) {
    runner.poll();
    runner.fill(next);
    after_poll();
    if (runner.idle()) return;
    tasks::check_cancel(options.cancel, "the batch");
  }
}

}  // namespace dunnock::batch
