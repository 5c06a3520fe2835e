#include "dunnock/session.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "session/session_file.h"
#include "session/state.h"
#include "tasks/decode.h"
#include "tasks/prefill.h"
#include "tasks/score.h"
#include "tasks/stopwatch.h"

namespace dunnock {

Session::State::State(Model owner, const SessionOptions& options)
    : model(std::move(owner)), runtime(model.state_->runtime), context{{}, runtime.executor->new_sequence()} {
  if (options.context != 0) runtime.context_limit = std::min(runtime.context_limit, options.context);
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
  wait();
  return [this, count, flag] { return cancel_count != count || (flag != nullptr && flag->load()); };
}

void Session::State::prefill(const Input& input, const PrefillOptions& options, const tasks::Cancelled& cancelled) {
  const tasks::Stopwatch watch;
  const auto* text = std::get_if<std::string>(&input);
  if (text != nullptr) runtime.refuse_if_far_too_long(*text, "the prompt", context.size());
  const std::vector<Token> tokens =
      text ? runtime.encode_prompt(*text, {.control_tokens = options.control_tokens, .at_start = context.size() == 0})
           : std::get<std::vector<Token>>(input);
  // More than the pending token waits after a rewind past a window, or into a recurrent state.
  const std::size_t replayed = std::max<std::size_t>(context.backlog().size(), 1) - 1;
  context = tasks::prefill(runtime, context, tokens, options.progress, cancelled);
  endings.clear();
  prefilled.prefill_tokens += replayed + tokens.size();
  prefilled.prefill_seconds += watch.seconds();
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
  state_->prefill(std::string(text), options, state_->begin_call(options.cancel));
}

void Session::prefill(std::span<const Token> tokens, const PrefillOptions& options) {
  state_->prefill(std::vector(tokens.begin(), tokens.end()), options, state_->begin_call(options.cancel));
}

void Session::prefill(std::initializer_list<Token> tokens, const PrefillOptions& options) {
  prefill(std::span(tokens.begin(), tokens.size()), options);
}

void Session::prefill_async(Input input, PrefillOptions options) {
  tasks::Cancelled cancelled = state_->begin_call(options.cancel);
  state_->prefilling = std::async(std::launch::async, &State::prefill, state_.get(), std::move(input),
                                  std::move(options), std::move(cancelled));
}

void Session::wait() const { state_->wait(); }

Generation Session::decode(const DecodeOptions& options, const PieceCallback& on_piece) {
  State& state = *state_;
  const tasks::Cancelled cancelled = state.begin_call(options.cancel);
  auto [generation, endings] =
      tasks::Decode(state.runtime, state.context, options, on_piece, cancelled, state.follower_of(options.draft)).run();
  state.context = endings.front().fork();
  state.endings = std::move(endings);

  const Timing prefilled = std::exchange(state.prefilled, {});
  generation.timing.prefill_tokens = prefilled.prefill_tokens;
  generation.timing.prefill_seconds = prefilled.prefill_seconds;
  if (generation.timing.decode_tokens > 0) generation.timing.first_token_seconds += prefilled.prefill_seconds;
  return std::move(generation);
}

void Session::choose(std::size_t candidate) {
  wait();
  if (candidate >= state_->endings.size()) {
    fail(ErrorKind::invalid_argument,
         "there is no candidate {} to go on from: the session has {} since it last changed", candidate,
         state_->endings.size());
  }
  state_->context = state_->endings[candidate].fork();
}

std::vector<Score> Session::score(const std::vector<Input>& targets, const ScoreOptions& options) const {
  const tasks::Cancelled cancelled = state_->begin_call(options.cancel);
  return tasks::score(state_->runtime, state_->context, targets, options, cancelled);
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

std::size_t Session::context_limit() const { return state_->runtime.context_limit; }

const Model& Session::model() const { return state_->model; }

void Session::rewind(std::size_t position) {
  if (position > this->position()) {
    fail(ErrorKind::invalid_argument, "cannot rewind to position {}: the session has {} tokens", position,
         this->position());
  }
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

void Session::save(const std::filesystem::path& path) const {
  wait();
  session::write_session(path, model().state_->parts, state_->context);
}

}  // namespace dunnock
