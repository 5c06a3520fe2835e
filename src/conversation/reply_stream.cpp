#include <algorithm>

#include "base/fail.h"
#include "dunnock/conversation.h"
#include "session/state.h"

namespace dunnock {
namespace {

/// A copy that holds no KV past the first `cached` tokens, and would compute the rest again.
tasks::Context light_copy(const tasks::Context& context, std::size_t cached) {
  tasks::Context copy = context.fork();
  if (copy.sequence->size() > cached) copy.sequence->truncate(cached);
  return copy;
}

}  // namespace

Reply ChatTurn::generate(Session& session, const DecodeOptions& options, const ReplyCallback& on_piece,
                         const Progress& progress) const {
  if (tokens_.size() >= session.context_limit()) {
    fail(ErrorKind::context_overflow, "the conversation has {} tokens, which leaves no room in a context of {}",
         tokens_.size(), session.context_limit());
  }
  const DecodeOptions constrained = constrain(options);

  const std::vector<Token>& held = session.tokens();
  const auto rest = std::mismatch(tokens_.begin(), tokens_.end(), held.begin(), held.end()).first;
  Reply reply{.reused_tokens = static_cast<std::size_t>(rest - tokens_.begin())};

  // The session is put back in place, not replaced by a fork, since another thread may be cancelling it.
  Session::State& state = *session.state_;
  tasks::Context context = light_copy(state.context, reply.reused_tokens);
  std::vector<tasks::Context> endings;
  endings.reserve(state.endings.size());
  for (const tasks::Context& ending : state.endings) endings.push_back(light_copy(ending, reply.reused_tokens));
  const Timing prefilled = state.prefilled;
  try {
    session.rewind(reply.reused_tokens);
    if (rest != tokens_.end()) {
      session.prefill(std::span<const Token>(rest, tokens_.end()), {.progress = progress, .cancel = options.cancel});
    }
    std::vector<ReplyParser> parsers;
    reply.generation = session.decode(constrained, [&](const Piece& piece) {
      while (parsers.size() <= piece.candidate) parsers.push_back(parser(options, parsers.size()));
      const ReplyPiece parsed = parsers[piece.candidate].push(piece);
      if (on_piece) on_piece(parsed);
    });
    for (const ReplyParser& one : parsers) reply.candidates.push_back(one.message());
  } catch (...) {
    state.context = std::move(context);
    state.endings = std::move(endings);
    state.prefilled = prefilled;
    throw;
  }
  return reply;
}

}  // namespace dunnock
