#include "dunnock/session.h"

#include <utility>

#include "base/fail.h"
#include "session/session_file.h"
#include "session/state.h"
#include "tasks/score.h"

namespace dunnock {

Session::State::State(Model owner, const SessionOptions& options)
    : model(std::move(owner)), runtime(model.state_->runtime), context{{}, runtime.new_sequence()} {
  if (options.context == 0 || options.context >= runtime.context_limit) return;
  runtime.context_limit = options.context;
  runtime.context_advice.clear();
}

Session::State::~State() {
  ++cancel_count;
  if (prefilling.valid()) prefilling.wait();
}

void Session::State::wait() {
  if (prefilling.valid()) std::exchange(prefilling, {}).get();
}

tasks::Cancelled Session::State::begin_call(CancelFlag flag) {
  // Counting, in place of a flag to clear, loses no cancel that comes during the wait and keeps none for a later call.
  const std::uint32_t count = cancel_count;
  begin_change();
  return [this, count, flag] { return cancel_count != count || tasks::is_set(flag); };
}

void Session::State::begin_change() {
  wait();
  if (streaming) fail(ErrorKind::invalid_argument, "the session has an open stream: finish or destroy that first");
}

MediaPrompt Session::State::tokenize(std::string_view text, std::span<const Attachment> media,
                                     const PrefillOptions& options) const {
  runtime.refuse_if_far_too_long(text, "the prompt", context.size());
  return runtime.encode_prompt(text, media,
                               {.control_tokens = options.control_tokens, .at_start = context.size() == 0});
}

MediaPrompt Session::State::tokenize(const Input& input, const PrefillOptions& options) const {
  const auto* text = std::get_if<std::string>(&input);
  return text != nullptr ? tokenize(*text, {}, options) : MediaPrompt{std::get<std::vector<Token>>(input)};
}

std::unique_ptr<tasks::Prefill> Session::State::start_prefill(const MediaPrompt& input, const PrefillOptions& options,
                                                              tasks::Cancelled cancelled) const {
  const std::vector<Token>& tokens = input.tokens;
  if (tokens.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  if (context.size() + tokens.size() >= runtime.context_limit) {
    fail(ErrorKind::context_overflow,
         "the prompt's {} tokens and the {} already in the session leave no room in the context limit of {}{}",
         tokens.size(), context.size(), runtime.context_limit, runtime.context_advice);
  }
  runtime.check_tokens(tokens, "the prompt");

  tasks::Prompt longer = {context.fork()};
  longer.context.append(tokens);
  longer.context.media.append(runtime, tokens, input.media, context.size());
  longer.context.media.adopt(rewound);
  return std::make_unique<tasks::Prefill>(runtime, std::move(longer), std::move(cancelled), options.progress,
                                          tokens.size());
}

void Session::State::prefill(const MediaPrompt& input, const PrefillOptions& options,
                             const tasks::Cancelled& cancelled) {
  const std::unique_ptr<tasks::Prefill> task = start_prefill(input, options, cancelled);
  tasks::run(runtime, {task.get()});
  context = std::move(task->prompt().context);
  endings.clear();
  rewound.clear();
  task->add_to(prefilled);
}

tasks::DraftModel* Session::State::follower_of(const Model* draft_model) {
  if (draft_model == nullptr) return nullptr;
  if (!draft || draft->model.state_ != draft_model->state_) {
    draft.emplace(Draft{*draft_model, tasks::DraftModel(draft_model->state_->runtime, runtime)});
  }
  return &draft->follower;
}

Session::Session(std::shared_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

void Session::prefill(std::string_view text, const PrefillOptions& options) {
  prefill(text, std::span<const Attachment>(), options);
}

void Session::prefill(std::string_view text, std::span<const Attachment> media, const PrefillOptions& options) {
  const tasks::Cancelled cancelled = state_->begin_call(options.cancel);
  state_->prefill(state_->tokenize(text, media, options), options, cancelled);
}

// This one also takes `prefill(text, {})`, which would fit a span and the options equally well.
void Session::prefill(std::string_view text, std::initializer_list<Attachment> media, const PrefillOptions& options) {
  prefill(text, std::span(media.begin(), media.size()), options);
}

void Session::prefill(const Media& media, const PrefillOptions& options) { prefill("", {Attachment(media)}, options); }

void Session::prefill(const MediaPrompt& prompt, const PrefillOptions& options) {
  state_->prefill(prompt, options, state_->begin_call(options.cancel));
}

void Session::prefill(std::span<const Token> tokens, const PrefillOptions& options) {
  prefill(MediaPrompt{.tokens = {tokens.begin(), tokens.end()}}, options);
}

void Session::prefill(std::initializer_list<Token> tokens, const PrefillOptions& options) {
  prefill(std::span(tokens.begin(), tokens.size()), options);
}

void Session::prefill_async(Input input, PrefillOptions options) {
  tasks::Cancelled cancelled = state_->begin_call(options.cancel);
  state_->prefilling = std::async(std::launch::async, [state = state_.get(), input = std::move(input),
                                                       options = std::move(options), cancelled = std::move(cancelled)] {
    state->prefill(state->tokenize(input, options), options, cancelled);
  });
}

void Session::prefill_async(MediaPrompt prompt, PrefillOptions options) {
  tasks::Cancelled cancelled = state_->begin_call(options.cancel);
  state_->prefilling = std::async(std::launch::async, &State::prefill, state_.get(), std::move(prompt),
                                  std::move(options), std::move(cancelled));
}

void Session::wait() const { state_->wait(); }

Generation Session::decode(const DecodeOptions& options, const PieceCallback& on_piece) {
  return stream(options).finish(on_piece);
}

void Session::choose(std::size_t candidate) {
  state_->begin_change();
  if (candidate >= state_->endings.size()) {
    fail(ErrorKind::invalid_argument,
         "there is no candidate {} to go on from: the session has {} since it last changed", candidate,
         state_->endings.size());
  }
  state_->context = state_->endings[candidate].fork();
}

std::vector<Score> Session::score(const std::vector<Input>& targets, const ScoreOptions& options) const {
  const tasks::Cancelled cancelled = state_->begin_call(options.cancel);
  tasks::Scoring scoring(state_->runtime, state_->context.size(), targets, options, cancelled);
  if (scoring.done()) return scoring.result();
  if (state_->context.backlog().size() > 1) {
    // What a load or a deep rewind left to compute serves later calls too.
    tasks::Prefill prefill(state_->runtime, {state_->context.fork()}, cancelled);
    tasks::run(state_->runtime, {&prefill});
    state_->context = std::move(prefill.prompt().context);
  }
  scoring.start(state_->context.fork());
  tasks::run(state_->runtime, {&scoring});
  return scoring.result();
}

std::vector<Score> Session::score(std::span<const std::string> targets, const ScoreOptions& options) const {
  return score(std::vector<Input>(targets.begin(), targets.end()), options);
}

std::vector<Score> Session::score(std::span<const std::vector<Token>> targets, const ScoreOptions& options) const {
  return score(std::vector<Input>(targets.begin(), targets.end()), options);
}

void Session::cancel() noexcept { ++state_->cancel_count; }

std::size_t Session::position() const { return tokens().size(); }

const std::vector<Token>& Session::tokens() const {
  wait();
  return state_->context.tokens;
}

std::vector<MediaSpan> Session::media() const {
  wait();
  return state_->context.media.spans();
}

std::size_t Session::common_prefix(const MediaPrompt& prompt) const {
  wait();
  return tasks::common_prefix(state_->context.tokens, state_->context.media.spans(), prompt.tokens, prompt.media);
}

std::size_t Session::context_limit() const { return state_->runtime.context_limit; }

const Model& Session::model() const { return state_->model; }

void Session::rewind(std::size_t position) {
  state_->begin_change();
  if (position > this->position()) {
    fail(ErrorKind::invalid_argument, "cannot rewind to position {}: the session has {} tokens", position,
         this->position());
  }
  const tasks::PlacedMedia& media = state_->context.media;
  if (const MediaSpan* span = tasks::span_across(media.spans(), position)) {
    fail(ErrorKind::invalid_argument, "cannot rewind to position {}: it lies inside the {} from {} to {}", position,
         span->media.kind() == MediaKind::image ? "picture" : "sound", span->begin, span->end());
  }
  if (media.end() > position) state_->rewound = media.encodings();
  state_->endings.clear();
  state_->context.truncate(position);
}

Session Session::fork() const {
  wait();
  Session copy = model().session({.context = context_limit()});
  copy.state_->context = state_->context.fork();
  if (state_->draft) copy.state_->draft.emplace(*state_->draft);
  return copy;
}

struct Session::Checkpoint::Saved {
  std::weak_ptr<State> owner = {};
  tasks::Context context = {};
  std::vector<tasks::Context> endings = {};
  Timing prefilled = {};
};

Session::Checkpoint Session::checkpoint(std::size_t cached) const {
  wait();
  const auto copy_of = [cached](const tasks::Context& context) {
    tasks::Context copy = context.fork();
    copy.keep_computed(cached);
    return copy;
  };
  Checkpoint::Saved saved = {.owner = state_, .context = copy_of(state_->context), .prefilled = state_->prefilled};
  for (const tasks::Context& ending : state_->endings) saved.endings.push_back(copy_of(ending));
  Checkpoint checkpoint;
  checkpoint.saved_ = std::make_shared<Checkpoint::Saved>(std::move(saved));
  return checkpoint;
}

void Session::restore(const Checkpoint& checkpoint) {
  state_->begin_change();
  const Checkpoint::Saved* saved = checkpoint.saved_.get();
  if (saved == nullptr || saved->owner.lock() != state_) {
    fail(ErrorKind::invalid_argument, "the checkpoint is not one of this session");
  }
  std::vector<tasks::Context> endings;
  endings.reserve(saved->endings.size());
  for (const tasks::Context& ending : saved->endings) endings.push_back(ending.fork());
  state_->context = saved->context.fork();
  state_->endings = std::move(endings);
  state_->prefilled = saved->prefilled;
}

void Session::save(const std::filesystem::path& path) const {
  wait();
  session::write_session(path, model().state_->parts, state_->runtime, state_->context);
}

}  // namespace dunnock
