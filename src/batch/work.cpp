#include <cstdint>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "batch/runner.h"
#include "conversation/reply_stream.h"

namespace dunnock::batch {
namespace {

using conversation::ReplyBuilder;

/// All requests of a batch may share their starts to the token.
constexpr std::uint64_t cache_group = 1;

std::vector<Token> tokens_of(const Model& model, const Input& prompt, std::span<const TextRange> plain) {
  const auto* text = std::get_if<std::string>(&prompt);
  if (text == nullptr) return std::get<std::vector<Token>>(prompt);
  if (text->empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  model.refuse_if_far_too_long(*text, "the prompt");
  return model.tokenize_prompt(*text, {.plain = plain});
}

class Generating final : public Work {
 public:
  Generating(MediaPrompt prompt, DecodeOptions options, std::optional<ReplyBuilder> builder, OnReply on_reply)
      : Work(std::move(prompt)),
        options_(std::move(options)),
        builder_(std::move(builder)),
        on_reply_(std::move(on_reply)) {}

  bool poll(Scheduler& scheduler) override {
    if (!stream_) {
      stream_ = scheduler.submit({.prompt = prompt().tokens,
                                  .decode = options_,
                                  .on_prompt = [this](std::span<const PromptScore>) { prefilled_ = true; },
                                  .cache = {.group = cache_group},
                                  .media = prompt().media});
    }
    while (const std::optional<Piece> piece = stream_->poll()) {
      if (builder_) builder_->push(*piece);
    }
    if (!stream_->done()) return false;
    auto [generation, cached_tokens] = stream_->finish();
    on_reply_(builder_ ? builder_->finish(std::move(generation), cached_tokens) : plain_reply(std::move(generation)));
    return true;
  }

  bool prefilled() const override { return prefilled_; }

 private:
  DecodeOptions options_;
  std::optional<ReplyBuilder> builder_;
  OnReply on_reply_;
  bool prefilled_ = false;
  std::optional<GenerateStream> stream_;
};

class Deciding final : public Work {
 public:
  Deciding(const Decider& decider, MediaPrompt prompt, std::function<void(Decision)> on_decision)
      : Work(std::move(prompt)), decider_(decider), on_decision_(std::move(on_decision)) {}

  bool poll(Scheduler& scheduler) override {
    if (!stream_) {
      stream_ = scheduler.submit_score({.prompt = prompt().tokens,
                                        .targets = decider_.targets(),
                                        .cache = {.group = cache_group},
                                        .media = prompt().media});
    }
    stream_->poll();
    if (!stream_->done()) return false;
    on_decision_(decider_.decision(stream_->finish().result));
    return true;
  }

 private:
  const Decider& decider_;
  std::function<void(Decision)> on_decision_;
  std::optional<ScoreStream> stream_;
};

}  // namespace

std::unique_ptr<Work> generate_work(const Model& model, const Input& prompt, std::span<const TextRange> plain,
                                    DecodeOptions options, OnReply on_reply) {
  return std::make_unique<Generating>(MediaPrompt{tokens_of(model, prompt, plain)}, std::move(options), std::nullopt,
                                      std::move(on_reply));
}

std::unique_ptr<Work> chat_work(const Model& model, const ChatTemplate& chat_template,
                                std::span<const Message> messages, const ChatOptions& chat,
                                const DecodeOptions& options, OnReply on_reply) {
  refuse_if_far_too_long(model, messages);
  const ChatTurn turn(model, chat_template, messages, chat);
  return std::make_unique<Generating>(MediaPrompt{turn.tokens(), turn.media()}, turn.constrain(options),
                                      ReplyBuilder(turn, options), std::move(on_reply));
}

std::unique_ptr<Work> decide_work(const Decider& decider, std::span<const Message> messages,
                                  std::function<void(Decision)> on_decision) {
  return std::make_unique<Deciding>(decider, decider.media_prompt(messages), std::move(on_decision));
}

}  // namespace dunnock::batch
