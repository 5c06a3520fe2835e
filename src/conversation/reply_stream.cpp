#include "conversation/reply_stream.h"

#include <utility>

#include "base/fail.h"

namespace dunnock {
namespace {

/// Puts a session back as it was, unless it is released first.
class Rollback {
 public:
  Rollback(Session& session, std::size_t cached) : session_(session), checkpoint_(session.checkpoint(cached)) {}
  Rollback(const Rollback&) = delete;
  Rollback& operator=(const Rollback&) = delete;

  ~Rollback() {
    try {
      if (checkpoint_) session_.restore(*checkpoint_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it still holds a start of its tokens.
    }
  }

  void release() { checkpoint_.reset(); }

 private:
  Session& session_;
  std::optional<Session::Checkpoint> checkpoint_;
};

class Replying final : public ReplyStream::Source {
 public:
  Replying(const ChatTurn& turn, Session& session, const DecodeOptions& options, const Progress& progress,
           std::function<void(Reply&)> on_end)
      : on_end_(std::move(on_end)),
        reused_(session.common_prefix({turn.tokens(), turn.media()})),
        rollback_(session, reused_),
        stream_(start(turn, session, turn.constrain(options), progress)),
        builder_(turn, options) {}

  std::optional<ReplyPiece> poll() override {
    if (done()) return std::nullopt;
    if (cancelled()) stream_.cancel();
    if (const std::optional<Piece> piece = stream_.poll()) return builder_.push(*piece);
    if (stream_.done()) end();
    return std::nullopt;
  }

  void step() override { stream_.step(); }
  bool done() const override { return reply_.has_value(); }
  Reply result() override { return std::move(*reply_); }

 private:
  DecodeStream start(const ChatTurn& turn, Session& session, const DecodeOptions& constrained,
                     const Progress& progress) const {
    const std::span<const Token> tokens = std::span(turn.tokens()).subspan(reused_);
    session.rewind(reused_);
    if (tokens.empty()) return session.stream(constrained);
    MediaPrompt rest = {.tokens = {tokens.begin(), tokens.end()}};
    for (const MediaSpan& span : turn.media()) {
      if (span.begin >= reused_) rest.media.push_back({span.begin - reused_, span.size, span.media});
    }
    return session.stream(rest, constrained, {.progress = progress});
  }

  void end() {
    reply_ = builder_.finish(stream_.finish(), reused_);
    if (on_end_) on_end_(*reply_);
    rollback_.release();
  }

  std::function<void(Reply&)> on_end_;
  std::size_t reused_;
  Rollback rollback_;
  DecodeStream stream_;                 ///< After `rollback_`, since a session with an open stream cannot be restored.
  conversation::ReplyBuilder builder_;  ///< After `stream_`, which validates the options.
  std::optional<Reply> reply_;
};

}  // namespace

Reply plain_reply(Generation generation) {
  Reply reply = {.generation = std::move(generation)};
  for (const Candidate& candidate : reply.generation.candidates) {
    reply.candidates.push_back({.role = "assistant", .content = candidate.text});
  }
  return reply;
}

conversation::ReplyBuilder::ReplyBuilder(const ChatTurn& turn, const DecodeOptions& options) {
  for (std::size_t i = 0; i < options.candidates; ++i) parsers_.push_back(turn.parser(options, i));
}

ReplyPiece conversation::ReplyBuilder::push(const Piece& piece) {
  ReplyPiece parsed = parsers_[piece.candidate].push(piece);
  if (parsed.raw.finish_reason) reasons_[piece.candidate] = *parsed.raw.finish_reason;
  return parsed;
}

Reply conversation::ReplyBuilder::finish(Generation generation, std::size_t reused_tokens) const {
  Reply reply = {.generation = std::move(generation), .reused_tokens = reused_tokens};
  for (const ReplyParser& parser : parsers_) reply.candidates.push_back(parser.message());
  for (const auto& [candidate, reason] : reasons_) reply.generation.candidates[candidate].finish_reason = reason;
  return reply;
}

ReplyStream conversation::reply_stream(const ChatTurn& turn, Session& session, const DecodeOptions& options,
                                       const Progress& progress, std::function<void(Reply&)> on_end) {
  if (turn.tokens().size() >= session.context_limit()) {
    const bool is_models_limit = session.context_limit() == session.model().context_limit();
    fail(ErrorKind::context_overflow, "the conversation has {} tokens, which leaves no room in a context of {}{}",
         turn.tokens().size(), session.context_limit(), is_models_limit ? session.model().context_advice() : "");
  }
  return ReplyStream(std::make_unique<Replying>(turn, session, options, progress, std::move(on_end)));
}

ReplyStream ChatTurn::stream(Session& session, const DecodeOptions& options, const Progress& progress) const {
  return conversation::reply_stream(*this, session, options, progress, {});
}

Reply ChatTurn::generate(Session& session, const DecodeOptions& options, const ReplyCallback& on_piece,
                         const Progress& progress) const {
  return stream(session, options, progress).finish(on_piece);
}

}  // namespace dunnock
