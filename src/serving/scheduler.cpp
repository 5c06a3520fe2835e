#include "dunnock/scheduler.h"

#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "serving/served_task.h"
#include "session/state.h"
#include "tasks/decode.h"
#include "tasks/score.h"

namespace dunnock {
namespace {

/// The scheduler cancels a request as a whole, so its task is given no `Cancelled`.
bool has_given_up(CancelFlag flag, const CancelCheck& check) { return tasks::is_set(flag) || (check && check()); }

class Generating final : public GenerateStream::Source {
 public:
  Generating(serving::Batcher& batcher, serving::PrefixCache& cache, GenerateRequest request,
             std::unique_ptr<tasks::DraftModel> draft)
      : runtime_(batcher.runtime()),
        request_(std::move(request)),
        draft_(std::move(draft)),
        decode_(runtime_, request_.prompt, request_.decode, {}, draft_.get(), request_.media),
        served_(batcher, cache, take_prompt(), request_.score_prompt, {request_.cache, request_.adapter},
                [this](tasks::Prompt& prompt) -> tasks::Task& { return start(prompt); }) {}

  std::optional<Piece> poll() override {
    if (done()) return std::nullopt;
    std::optional<Piece> piece = served_.poll(cancelled() || has_given_up(request_.decode.cancel, request_.cancelled));
    if (done()) {
      keep_reply();
      served_.leave();
    }
    if (piece && request_.on_piece) request_.on_piece(*piece);
    return piece;
  }

  void step() override { served_.step(); }
  bool done() const override { return served_.done(); }

  Served<Generation> result() override {
    Timing prefilled;
    served_.prefill().add_to(prefilled);
    return {decode_.result(prefilled), served_.cached_tokens()};
  }

 private:
  MediaPrompt take_prompt() {
    request_.prompt.resize(decode_.prompt_size());
    return {std::move(request_.prompt), std::move(request_.media)};
  }

  tasks::Task& start(const tasks::Prompt& prompt) {
    if (request_.on_prompt) request_.on_prompt(prompt.scores);
    decode_.start(prompt.context);
    return decode_;
  }

  void keep_reply() {
    tasks::Context first = std::move(decode_.take_contexts().front());
    // The next turn holds the reply's text, and perhaps another token to end it.
    const std::size_t reply_end = first.size() - (runtime_.is_end(first.tokens.back()) ? 1 : 0);
    served_.keep_reply(std::move(first), reply_end);
  }

  const tasks::Runtime& runtime_;
  GenerateRequest request_;
  std::unique_ptr<tasks::DraftModel> draft_;
  tasks::Decode decode_;
  serving::ServedTask served_;
};

class ScoringTargets final : public ScoreStream::Source {
 public:
  ScoringTargets(serving::Batcher& batcher, serving::PrefixCache& cache, ScoreRequest request)
      : request_(std::move(request)),
        scoring_(batcher.runtime(), request_.prompt.size(), request_.targets, request_.score, {}),
        served_(batcher, cache, {std::move(request_.prompt), std::move(request_.media)}, std::nullopt,
                {request_.cache, request_.adapter}, [this](tasks::Prompt& prompt) -> tasks::Task& {
                  scoring_.start(prompt.context.fork());
                  return scoring_;
                }) {}

  std::optional<Piece> poll() override {
    if (done()) return std::nullopt;
    served_.poll(cancelled() || has_given_up(request_.score.cancel, request_.cancelled));
    if (done()) served_.leave();
    return std::nullopt;
  }

  void step() override { served_.step(); }
  bool done() const override { return served_.done(); }
  Served<std::vector<Score>> result() override { return {scoring_.result(), served_.cached_tokens()}; }

 private:
  ScoreRequest request_;
  tasks::Scoring scoring_;
  serving::ServedTask served_;
};

}  // namespace

struct Scheduler::State {
  State(Model served, const SchedulerOptions& options)
      : model(std::move(served)),
        cache(*model.state_->runtime.executor, options.cache_entries, options.cache_bytes),
        batcher(model.state_->runtime, cache, options) {}

  /// The adapter of a request that asks for `chosen`.
  std::shared_ptr<const Adapter> adapter_for(std::shared_ptr<const Adapter> chosen) const {
    if (!chosen) return model.adapter();
    if (!chosen->belongs_to(*model.state_->parts.executor)) {
      fail(ErrorKind::invalid_argument, "the adapter {} was loaded for another model", base::printable(chosen->name()));
    }
    return chosen;
  }

  Model model;
  serving::PrefixCache cache;
  serving::Batcher batcher;
};

Scheduler::Scheduler(const Model& model, const SchedulerOptions& options)
    : state_(std::make_unique<State>(model, options)) {
  if (options.parallel == 0 || options.shared_chunk == 0) {
    fail(ErrorKind::invalid_argument, "a scheduler's parallel and shared_chunk must be at least 1");
  }
}

Scheduler::~Scheduler() = default;

void Scheduler::check(std::span<const Token> prompt, std::span<const MediaSpan> media) const {
  state_->model.state_->require_generation();
  const tasks::Runtime& runtime = state_->batcher.runtime();
  if (prompt.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  if (prompt.size() >= runtime.context_limit) {
    fail(ErrorKind::context_overflow, "the prompt has {} tokens, which leaves no room in the context limit of {}{}",
         prompt.size(), runtime.context_limit, runtime.context_advice);
  }
  runtime.check_tokens(prompt, "the prompt");
  tasks::PlacedMedia().append(runtime, prompt, media);
}

GenerateStream Scheduler::submit(GenerateRequest request) {
  check(request.prompt, request.media);
  request.adapter = state_->adapter_for(std::move(request.adapter));
  std::unique_ptr<tasks::DraftModel> draft;
  if (const Model* model = request.decode.draft) {
    draft = std::make_unique<tasks::DraftModel>(model->state_->runtime, state_->batcher.runtime());
  }
  return GenerateStream(
      std::make_unique<Generating>(state_->batcher, state_->cache, std::move(request), std::move(draft)));
}

ScoreStream Scheduler::submit_score(ScoreRequest request) {
  state_->model.state_->require_generation();
  if (!request.prompt.empty() || !request.media.empty()) check(request.prompt, request.media);
  request.adapter = state_->adapter_for(std::move(request.adapter));
  return ScoreStream(std::make_unique<ScoringTargets>(state_->batcher, state_->cache, std::move(request)));
}

bool Scheduler::step() { return state_->batcher.step(); }

Served<Generation> Scheduler::generate(const GenerateRequest& request) { return submit(request).finish(); }

Served<std::vector<Score>> Scheduler::score(std::span<const Token> prompt, const std::vector<Input>& targets,
                                            const ScoreOptions& options, const CancelCheck& cancelled) {
  return submit_score({{prompt.begin(), prompt.end()}, targets, options, cancelled}).finish();
}

SchedulerStats Scheduler::stats() const {
  SchedulerStats stats = state_->batcher.stats();
  stats.cache_entries = state_->cache.size();
  return stats;
}

}  // namespace dunnock
