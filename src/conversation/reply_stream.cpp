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
  Replying(ChatTurn turn, Session& session, DecodeOptions options, const Progress& progress,
           std::function<void(Reply&)> on_end)
      : turn_(std::move(turn)),
        options_(std::move(options)),
        on_end_(std::move(on_end)),
        reply_{.reused_tokens = session.common_prefix({turn_.tokens(), turn_.media()})},
        rollback_(session, reply_.reused_tokens),
        stream_(start(session, progress)) {}

  std::optional<ReplyPiece> poll() override {
    if (done_) return std::nullopt;
    if (cancelled()) stream_.cancel();
    if (const std::optional<Piece> piece = stream_.poll()) {
      while (parsers_.size() <= piece->candidate) parsers_.push_back(turn_.parser(options_, parsers_.size()));
      ReplyPiece parsed = parsers_[piece->candidate].push(*piece);
      if (parsed.raw.finish_reason) reasons_.emplace_back(piece->candidate, *parsed.raw.finish_reason);
      return parsed;
    }
    if (stream_.done()) end();
    return std::nullopt;
  }

  void step() override { stream_.step(); }
  bool done() const override { return done_; }
  Reply result() override { return std::move(reply_); }

 private:
  DecodeStream start(Session& session, const Progress& progress) const {
    const DecodeOptions constrained = turn_.constrain(options_);
    const std::size_t reused = reply_.reused_tokens;
    const std::span<const Token> tokens = std::span(turn_.tokens()).subspan(reused);
    session.rewind(reused);
    if (tokens.empty()) return session.stream(constrained);
    MediaPrompt rest = {.tokens = {tokens.begin(), tokens.end()}};
    for (const MediaSpan& span : turn_.media()) {
      if (span.begin >= reused) rest.media.push_back({span.begin - reused, span.size, span.media});
    }
    return session.stream(rest, constrained, {.progress = progress});
  }

  void end() {
    reply_.generation = stream_.finish();
    for (const auto& [candidate, reason] : reasons_) reply_.generation.candidates[candidate].finish_reason = reason;
    for (const ReplyParser& parser : parsers_) reply_.candidates.push_back(parser.message());
    if (on_end_) on_end_(reply_);
    rollback_.release();
    done_ = true;
  }

  ChatTurn turn_;
  DecodeOptions options_;
  std::function<void(Reply&)> on_end_;
  Reply reply_;
  Rollback rollback_;
  DecodeStream stream_;  ///< After `rollback_`, since a session with an open stream cannot be restored.
  std::vector<ReplyParser> parsers_;
  std::vector<std::pair<std::size_t, FinishReason>> reasons_;  ///< Of each candidate, as its parser gives it.
  bool done_ = false;
};

}  // namespace

ReplyStream conversation::reply_stream(ChatTurn turn, Session& session, const DecodeOptions& options,
                                       const Progress& progress, std::function<void(Reply&)> on_end) {
  if (turn.tokens().size() >= session.context_limit()) {
    const bool is_models_limit = session.context_limit() == session.model().context_limit();
    fail(ErrorKind::context_overflow, "the conversation has {} tokens, which leaves no room in a context of {}{}",
         turn.tokens().size(), session.context_limit(), is_models_limit ? session.model().context_advice() : "");
  }
  return ReplyStream(std::make_unique<Replying>(std::move(turn), session, options, progress, std::move(on_end)));
}

ReplyStream ChatTurn::stream(Session& session, const DecodeOptions& options, const Progress& progress) const {
  return conversation::reply_stream(*this, session, options, progress, {});
}

Reply ChatTurn::generate(Session& session, const DecodeOptions& options, const ReplyCallback& on_piece,
                         const Progress& progress) const {
  return stream(session, options, progress).finish(on_piece);
}

}  // namespace dunnock
