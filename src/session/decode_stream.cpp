#include <utility>

#include "session/state.h"
#include "tasks/decode.h"

namespace dunnock {

/// A decode, perhaps after a prefill. The session changes only when both have succeeded.
class Session::State::Decoding final : public DecodeStream::Source {
 public:
  /// `call` is what `begin_call` gave. `prompt` may be null.
  Decoding(std::shared_ptr<State> session, const tasks::Cancelled& call, const MediaPrompt* prompt,
           const DecodeOptions& options, const PrefillOptions& prefill)
      : session_(std::move(session)),
        cancelled_([this, call] { return cancelled() || call(); }),
        prefill_(prompt != nullptr ? start_prefill(*prompt, prefill) : nullptr),
        decode_(session_->runtime, context().tokens, options, cancelled_, session_->follower_of(options.draft),
                context().media.spans()),
        prefilled_(session_->prefilled) {
    if (prefill_) {
      prefill_->shorten(decode_.prompt_size());
    } else {
      decode_.start(session_->context);
    }
    session_->streaming = true;
  }
  Decoding(const Decoding&) = delete;
  Decoding& operator=(const Decoding&) = delete;

  ~Decoding() override {
    if (!result_) session_->streaming = false;
  }

  std::optional<Piece> poll() override {
    if (prefill_) {
      prefill_->poll(false);
      wants_step_ = !prefill_->done();
      if (wants_step_) return std::nullopt;
      prefill_->add_to(prefilled_);
      decode_.start(prefill_->prompt().context);
      prefill_.reset();
    }
    if (result_) return std::nullopt;
    std::optional<Piece> piece = decode_.poll(true);
    if (decode_.done()) commit();
    wants_step_ = !piece && !result_;
    return piece;
  }

  void step() override {
    if (!std::exchange(wants_step_, false)) return;
    tasks::step(session_->runtime, {prefill_ ? static_cast<tasks::Task*>(prefill_.get()) : &decode_});
  }

  bool done() const override { return result_.has_value(); }
  Generation result() override { return std::move(*result_); }

 private:
  const tasks::Context& context() const { return prefill_ ? prefill_->prompt().context : session_->context; }

  std::unique_ptr<tasks::Prefill> start_prefill(const MediaPrompt& prompt, const PrefillOptions& options) {
    const auto cancelled = [this, flag = options.cancel] { return cancelled_() || tasks::is_set(flag); };
    return session_->start_prefill(prompt, options, cancelled);
  }

  void commit() {
    Generation generation = decode_.result(prefilled_);
    std::vector<tasks::Context> endings = decode_.take_contexts();
    session_->context = endings.front().fork();
    session_->endings = std::move(endings);
    session_->rewound.clear();
    session_->prefilled = {};
    session_->streaming = false;
    result_ = std::move(generation);
  }

  std::shared_ptr<State> session_;
  tasks::Cancelled cancelled_;
  std::unique_ptr<tasks::Prefill> prefill_;  ///< Until it is done.
  tasks::Decode decode_;
  Timing prefilled_;
  bool wants_step_ = false;
  std::optional<Generation> result_;
};

DecodeStream Session::stream(const DecodeOptions& options) {
  const tasks::Cancelled call = state_->begin_call(options.cancel);
  return DecodeStream(std::make_unique<State::Decoding>(state_, call, nullptr, options, PrefillOptions()));
}

DecodeStream Session::stream(const Input& prompt, const DecodeOptions& options, const PrefillOptions& prefill) {
  const tasks::Cancelled call = state_->begin_call(options.cancel);
  const MediaPrompt tokens = state_->tokenize(prompt, prefill);
  return DecodeStream(std::make_unique<State::Decoding>(state_, call, &tokens, options, prefill));
}

DecodeStream Session::stream(const MediaPrompt& prompt, const DecodeOptions& options, const PrefillOptions& prefill) {
  const tasks::Cancelled call = state_->begin_call(options.cancel);
  return DecodeStream(std::make_unique<State::Decoding>(state_, call, &prompt, options, prefill));
}

}  // namespace dunnock
