#include <exception>

#include "handles.h"
#include "options.h"
#include "results.h"

using namespace dunnock::c;

namespace {

/// A decode as a reply that is all text, so that one handle serves both.
class PlainReply final : public dunnock::ReplyStream::Source {
 public:
  explicit PlainReply(dunnock::DecodeStream stream) : stream_(std::move(stream)) {}

  std::optional<dunnock::ReplyPiece> poll() override {
    if (cancelled()) stream_.cancel();
    std::optional<dunnock::Piece> piece = stream_.poll();
    if (!piece) return std::nullopt;
    return dunnock::ReplyPiece{.text = piece->text, .raw = *std::move(piece)};
  }
  void step() override { stream_.step(); }
  bool done() const override { return stream_.done(); }
  dunnock::Reply result() override { return plain_reply(stream_.finish()); }

 private:
  dunnock::DecodeStream stream_;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct dunnock_stream {
 public:
  dunnock_stream(dunnock_session* session, const dunnock_monitor* monitor)
      : session_(required(session, "session").shared),
        earlier_cancels_(session_->cancel_count.load()),
        lease_(session_->holder, "the session is busy: it has an open stream, so finish or free that first"),
        watch_(monitor) {}

  void start_decode(const TableOptions& options) {
    replies_.emplace(std::make_unique<PlainReply>(session_->session.stream(decode_options(options))));
    catch_up_on_cancels();
  }

  void start_chat(const std::vector<dunnock::Message>& messages, const TableOptions& options) {
    const dunnock::Model& model = session_->session.model();
    refuse_if_far_too_long(model, messages);
    turn_.emplace(model, options.template_for(model), messages, options.chat());
    if (turn_->prompt().continued) continued_ = messages.back();
    replies_.emplace(turn_->stream(session_->session, decode_options(options), watch_.progress()));
    catch_up_on_cancels();
  }

  Lease use() const { return {holder_, "the stream is busy: another thread is in a call on it"}; }
  void cancel() { replies_->cancel(); }
  bool done() const { return result_.has_value(); }
  const dunnock_result* result() const { return result_->get(); }

  /// Gives a piece that is ready, or else runs one step and gives nothing.
  const dunnock_piece* advance() {
    if (error_) std::rethrow_exception(error_);
    piece_.reset();
    if (done()) return nullptr;
    try {
      if (std::optional<dunnock::ReplyPiece> piece = replies_->poll()) return piece_.emplace(*std::move(piece)).get();
      if (replies_->done()) {
        result_.emplace(replies_->finish());
        lease_.release();
      } else {
        replies_->step();
      }
      return nullptr;
    } catch (...) {
      error_ = std::current_exception();
      // A stream that has thrown has let go of its session. One whose piece could not be copied has not.
      if (replies_->done()) lease_.release();
      throw;
    }
  }

  void add_reply_to(std::vector<dunnock::Message>& messages, std::size_t candidate) const {
    constexpr auto invalid = dunnock::ErrorKind::invalid_argument;
    if (!turn_) fail(invalid, "the stream is not a chat's");
    if (!done()) fail(invalid, "the stream has no reply: read it to its end, or finish it");
    const std::vector<dunnock::Message>& candidates = result_->reply().candidates;
    if (candidate >= candidates.size()) {
      fail(invalid, "there is no candidate {}: the stream has {}", candidate, candidates.size());
    }
    dunnock::Message whole = turn_->whole_message(candidates[candidate]);
    if (continued_ && !messages.empty() && messages.back() == *continued_) messages.pop_back();
    messages.push_back(std::move(whole));
  }

 private:
  /// The session knows of no call while a template is rendered or a constraint is compiled, which may take long.
  void catch_up_on_cancels() {
    if (session_->cancel_count.load() != earlier_cancels_) cancel();
  }

  dunnock::DecodeOptions decode_options(const TableOptions& options) const {
    dunnock::DecodeOptions decode = options.decode();
    decode.cancel = watch_.cancel();
    if (session_->draft) decode.draft = &*session_->draft;
    return decode;
  }

  // In this order, since `replies_` uses those before it until it is destroyed.
  std::shared_ptr<SharedSession> session_;
  std::uint32_t earlier_cancels_;
  Lease lease_;
  Watch watch_;
  std::optional<dunnock::ChatTurn> turn_;
  std::optional<dunnock::ReplyStream> replies_;

  std::optional<dunnock::Message> continued_;  ///< As the history has it, which may differ from the prompt's.
  mutable Lease::Holder holder_ = nullptr;
  std::optional<PieceView> piece_;
  std::optional<ResultView> result_;
  std::exception_ptr error_;
};

dunnock_error* dunnock_session_decode(dunnock_session* session, const char* options, dunnock_monitor* monitor,
                                      dunnock_stream** stream) {
  return guarded([&] {
    auto& out = output(stream, "stream");
    auto made = std::make_unique<dunnock_stream>(session, monitor);
    made->start_decode({options, TableOptions::Call::decode});
    out = made.release();
  });
}

dunnock_error* dunnock_session_chat(dunnock_session* session, const dunnock_messages* messages, const char* options,
                                    dunnock_monitor* monitor, dunnock_stream** stream) {
  return guarded([&] {
    auto& out = output(stream, "stream");
    auto made = std::make_unique<dunnock_stream>(session, monitor);
    made->start_chat(required(messages, "messages").copy(), {options, TableOptions::Call::chat});
    out = made.release();
  });
}

dunnock_error* dunnock_stream_next(dunnock_stream* stream, const dunnock_piece** piece) {
  return guarded([&] {
    auto& out = output(piece, "piece");
    const Lease lease = required(stream, "stream").use();
    do {
      out = stream->advance();
    } while (out == nullptr && !stream->done());
  });
}

dunnock_error* dunnock_stream_poll(dunnock_stream* stream, const dunnock_piece** piece, int* done) {
  return guarded([&] {
    clear(done);
    output(piece, "piece");
    output(done, "done");
    const Lease lease = required(stream, "stream").use();
    *piece = stream->advance();
    *done = stream->done();
  });
}

dunnock_error* dunnock_stream_finish(dunnock_stream* stream, const dunnock_result** result) {
  return guarded([&] {
    auto& out = output(result, "result");
    const Lease lease = required(stream, "stream").use();
    while (!stream->done()) stream->advance();
    out = stream->result();
  });
}

void dunnock_stream_cancel(dunnock_stream* stream) {
  if (stream != nullptr) stream->cancel();
}

void dunnock_stream_free(dunnock_stream* stream) { delete stream; }

dunnock_error* dunnock_messages_add_reply(dunnock_messages* messages, const dunnock_stream* stream, size_t candidate) {
  return guarded([&] {
    const Lease lease = required(stream, "stream").use();
    const std::lock_guard lock(required(messages, "messages").mutex);
    stream->add_reply_to(messages->list, candidate);
  });
}
