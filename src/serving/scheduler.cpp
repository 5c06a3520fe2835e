#include "dunnock/scheduler.h"

#include <utility>

#include "base/fail.h"
#include "serving/job.h"
#include "session/state.h"
#include "tasks/decode.h"
#include "tasks/score.h"
#include "tasks/stopwatch.h"

namespace dunnock {
namespace {

tasks::Cancelled either(const CancelCheck& check, CancelFlag flag) {
  return [&check, flag] { return (flag != nullptr && flag->load()) || (check && check()); };
}

/// Passes a request's output on once, however often the request starts again. With one seed, every attempt makes the
/// same pieces.
class Delivery {
 public:
  explicit Delivery(const GenerateRequest& request) : request_(request), delivered_(request.decode.candidates) {}

  void begin_attempt(std::span<const PromptScore> scores) {
    const bool first = made_.empty();
    made_.assign(delivered_.size(), 0);
    if (first && request_.on_prompt) request_.on_prompt(scores);
  }

  void deliver(const Piece& piece) {
    if (piece.finish_reason == FinishReason::cancelled || ++made_[piece.candidate] <= delivered_[piece.candidate])
      return;
    ++delivered_[piece.candidate];
    if (request_.on_piece) request_.on_piece(piece);
  }

 private:
  const GenerateRequest& request_;
  std::vector<std::size_t> delivered_;
  std::vector<std::size_t> made_;
};

}  // namespace

struct Scheduler::State {
  State(Model served, const SchedulerOptions& options)
      : model(std::move(served)), floor(model.state_->runtime, options) {}

  /// Gives `work` a job, and another for each time that it has to give way.
  template <class Work>
  auto run(const tasks::Cancelled& cancelled, bool repeatable, const Work& work) {
    const serving::Places::Ticket ticket = tickets++;
    for (;;) {
      try {
        serving::Job job(floor, ticket, cancelled);
        return work(job);
      } catch (const serving::GiveWay&) {
        if (!repeatable) fail(ErrorKind::out_of_memory, "older requests hold all of the KV cache's budget");
      }
    }
  }

  Model model;
  serving::Floor floor;
  std::atomic<serving::Places::Ticket> tickets = 0;
};

Scheduler::Scheduler(const Model& model, const SchedulerOptions& options)
    : state_(std::make_unique<State>(model, options)) {
  if (options.parallel == 0 || options.shared_chunk == 0) {
    fail(ErrorKind::invalid_argument, "a scheduler's parallel and shared_chunk must be at least 1");
  }
}

Scheduler::~Scheduler() = default;

void Scheduler::check(std::span<const Token> prompt) const {
  const tasks::Runtime& runtime = state_->floor.runtime;
  if (prompt.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  if (prompt.size() >= runtime.context_limit) {
    fail(ErrorKind::context_overflow, "the prompt has {} tokens, which leaves no room in the context limit of {}",
         prompt.size(), runtime.context_limit);
  }
  runtime.check_tokens(prompt, "the prompt");
}

Served<Generation> Scheduler::generate(const GenerateRequest& request) {
  check(request.prompt);
  const tasks::Runtime& runtime = state_->floor.runtime;
  const tasks::Cancelled cancelled = either(request.cancelled, request.decode.cancel);
  DecodeOptions options = request.decode;
  // This also refuses bad options before any wait or work.
  options.seed = tasks::Turn(runtime, options, request.prompt.size(), {}, {}).seed;
  std::optional<tasks::DraftModel> draft;
  if (options.draft != nullptr) draft.emplace(options.draft->state_->runtime, runtime);
  Delivery delivery(request);

  return state_->run(cancelled, options.sampler == nullptr, [&](serving::Job& job) {
    const tasks::Stopwatch watch;
    serving::Prefix prefix = job.read(request.prompt, request.score_prompt);
    const double prefill_seconds = watch.seconds();
    delivery.begin_attempt(prefix.scores);

    job.start_decoding();
    // In a shared step the weights are read once for all, so a guess costs about as much as another request's token.
    if (!job.alone()) options.speculate = Speculation::off;
    tasks::Decode decode(
        job.runtime(), prefix.context, options, [&](const Piece& piece) { delivery.deliver(piece); }, cancelled,
        draft && job.alone() ? &*draft : nullptr);
    prefix.context = {};  // Frees the last page, once the candidates have their own.
    auto [generation, endings] = decode.run();
    prefix.context = std::move(endings.front());
    state_->floor.cache.keep(prefix);

    for (const Candidate& candidate : generation.candidates) {
      if (candidate.finish_reason == FinishReason::cancelled) fail(ErrorKind::cancelled, "the request was cancelled");
    }
    generation.timing.prefill_tokens = request.prompt.size() - job.cached_tokens();
    generation.timing.prefill_seconds = prefill_seconds;
    if (generation.timing.decode_tokens > 0) generation.timing.first_token_seconds += prefill_seconds;
    return Served<Generation>{std::move(generation), job.cached_tokens()};
  });
}

Served<std::vector<Score>> Scheduler::score(std::span<const Token> prompt, const std::vector<Input>& targets,
                                            const ScoreOptions& options, const CancelCheck& cancelled) {
  if (!prompt.empty()) check(prompt);
  const tasks::Cancelled given_up = either(cancelled, options.cancel);
  return state_->run(given_up, true, [&](serving::Job& job) {
    serving::Prefix prefix = job.read(prompt, {});
    return Served<std::vector<Score>>{tasks::score(job.runtime(), prefix.context, targets, options, given_up),
                                      job.cached_tokens()};
  });
}

SchedulerStats Scheduler::stats() const {
  SchedulerStats stats = state_->floor.places.stats();
  stats.cache_entries = state_->floor.cache.size();
  stats.computed_tokens = state_->floor.computed_tokens;
  return stats;
}

}  // namespace dunnock
