#include "handles.h"
#include "options.h"

using namespace dunnock::c;

namespace {

/// A session for the length of one call.
class InCall {
 public:
  explicit InCall(dunnock_session* session)
      : shared_(*required(session, "session").shared),
        lease_(shared_.holder, "the session is busy: another thread is in a call on it") {}

  dunnock::Session* operator->() const { return &shared_.session; }
  std::optional<dunnock::Model>& draft() const { return shared_.draft; }

 private:
  SharedSession& shared_;
  Lease lease_;
};

/// One block holds the scores, and after them the arrays that they point to.
dunnock_score* scores_out(const std::vector<dunnock::Score>& scores) {
  std::size_t total = 0;
  for (const dunnock::Score& score : scores) total += score.tokens.size();
  auto* block = static_cast<dunnock_score*>(
      allocate(scores.size() * sizeof(dunnock_score) + total * (sizeof(dunnock_token) + sizeof(float))));
  auto* tokens = reinterpret_cast<dunnock_token*>(block + scores.size());
  auto* logprobs = reinterpret_cast<float*>(tokens + total);
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const dunnock::Score& score = scores[i];
    block[i] = {score.logprob, tokens, logprobs, score.tokens.size(), score.greedy};
    tokens = std::ranges::copy(score.tokens, tokens).out;
    logprobs = std::ranges::copy(score.logprobs, logprobs).out;
  }
  return block;
}

dunnock_score* score_targets(dunnock_session* session, const std::vector<dunnock::Input>& targets, const char* options,
                             const dunnock_monitor* monitor) {
  const InCall call(session);
  const Watch watch(monitor);
  return scores_out(call->score(targets, watch.added_to(score_options(options))));
}

}  // namespace

dunnock_error* dunnock_session_new(const dunnock_model* model, const char* options, dunnock_session** session) {
  return guarded([&] {
    auto& out = output(session, "session");
    out = new dunnock_session(required(model, "model").model.session(session_options(options)));
  });
}

dunnock_error* dunnock_session_load(const dunnock_model* model, const char* path, const char* options,
                                    dunnock_session** session) {
  return guarded([&] {
    auto& out = output(session, "session");
    const dunnock::Model& own = required(model, "model").model;
    out = new dunnock_session(own.load_session(to_path(name_in(path, "path")), session_options(options)));
  });
}

dunnock_error* dunnock_session_save(dunnock_session* session, const char* path) {
  return guarded([&] { InCall(session)->save(to_path(name_in(path, "path"))); });
}

dunnock_error* dunnock_session_fork(dunnock_session* session, dunnock_session** fork) {
  return guarded([&] {
    auto& out = output(fork, "fork");
    const InCall call(session);
    out = new dunnock_session(call->fork());
    out->shared->draft = call.draft();
  });
}

void dunnock_session_free(dunnock_session* session) { delete session; }

dunnock_error* dunnock_session_prefill(dunnock_session* session, const char* text, const char* options,
                                       dunnock_monitor* monitor) {
  return guarded([&] {
    const InCall call(session);
    const Watch watch(monitor);
    const dunnock::PrefillOptions read = {.control_tokens = control_tokens_option(options)};
    call->prefill(text_in(text, "text"), watch.added_to(read));
  });
}

dunnock_error* dunnock_session_prefill_tokens(dunnock_session* session, const dunnock_token* tokens, size_t count,
                                              dunnock_monitor* monitor) {
  return guarded([&] {
    const InCall call(session);
    const Watch watch(monitor);
    call->prefill(array_in(tokens, count, "tokens"), watch.added_to(dunnock::PrefillOptions()));
  });
}

dunnock_error* dunnock_session_prefill_media(dunnock_session* session, const dunnock_media* media,
                                             dunnock_monitor* monitor) {
  return guarded([&] {
    const InCall call(session);
    const Watch watch(monitor);
    call->prefill(required(media, "media").media, watch.added_to(dunnock::PrefillOptions()));
  });
}

dunnock_error* dunnock_session_score(dunnock_session* session, const char* const* targets, size_t count,
                                     const char* options, dunnock_monitor* monitor, dunnock_score** scores) {
  return guarded([&] {
    auto& out = output(scores, "scores");
    const std::vector<std::string> texts = texts_in(targets, count, "targets");
    out = score_targets(session, {texts.begin(), texts.end()}, options, monitor);
  });
}

dunnock_error* dunnock_session_score_tokens(dunnock_session* session, const dunnock_token* const* targets,
                                            const size_t* sizes, size_t count, const char* options,
                                            dunnock_monitor* monitor, dunnock_score** scores) {
  return guarded([&] {
    auto& out = output(scores, "scores");
    const auto lengths = array_in(sizes, count, "sizes");
    std::vector<dunnock::Input> inputs;
    for (const dunnock_token* target : array_in(targets, count, "targets")) {
      const auto ids = array_in(target, lengths[inputs.size()], fmt::format("targets[{}]", inputs.size()));
      inputs.emplace_back(std::vector(ids.begin(), ids.end()));
    }
    out = score_targets(session, inputs, options, monitor);
  });
}

dunnock_error* dunnock_session_position(dunnock_session* session, size_t* position) {
  return guarded([&] {
    auto& out = output(position, "position");
    out = InCall(session)->position();
  });
}

dunnock_error* dunnock_session_tokens(dunnock_session* session, dunnock_token** tokens, size_t* count) {
  return guarded([&] {
    clear(count);
    output(tokens, "tokens");
    output(count, "count");
    const InCall call(session);
    *tokens = array_out(call->tokens());
    *count = call->position();
  });
}

dunnock_error* dunnock_session_rewind(dunnock_session* session, size_t position) {
  return guarded([&] { InCall(session)->rewind(position); });
}

dunnock_error* dunnock_session_choose(dunnock_session* session, size_t candidate) {
  return guarded([&] { InCall(session)->choose(candidate); });
}

dunnock_error* dunnock_session_set_draft(dunnock_session* session, const dunnock_model* draft) {
  return guarded([&] {
    const InCall call(session);
    call.draft() = draft != nullptr ? std::optional(draft->model) : std::nullopt;
  });
}

void dunnock_session_cancel(dunnock_session* session) {
  if (session == nullptr) return;
  ++session->shared->cancel_count;  // First, so that a stream which is starting sees this or the next.
  session->shared->session.cancel();
}
