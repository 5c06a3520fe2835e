#include <map>
#include <optional>
#include <utility>

#include "batch/runner.h"
#include "dunnock/option_table.h"

namespace dunnock::batch {
namespace {

class Generating final : public Work {
 public:
  /// With `parsers`, there is one for each candidate.
  Generating(MediaPrompt prompt, DecodeOptions options, std::vector<ReplyParser> parsers, OnReply on_reply)
      : Work(std::move(prompt)),
        options_(std::move(options)),
        parsers_(std::move(parsers)),
        on_reply_(std::move(on_reply)) {}

  void submit(Scheduler& scheduler, const CacheScope& cache) override {
    const auto on_prompt = [this](std::span<const PromptScore>) { prefilled_ = true; };
    stream_ = scheduler.submit({.prompt = prompt().tokens,
                                .decode = options_,
                                .on_prompt = on_prompt,
                                .cache = cache,
                                .media = prompt().media});
  }

  bool poll() override {
    while (const std::optional<Piece> piece = stream_->poll()) {
      if (parsers_.empty()) continue;
      // A stop string that cuts a call short does not count as a stop.
      const ReplyPiece parsed = parsers_[piece->candidate].push(*piece);
      if (parsed.raw.finish_reason) reasons_[piece->candidate] = *parsed.raw.finish_reason;
    }
    if (!stream_->done()) return false;
    Served<Generation> served = stream_->finish();
    Reply reply = {.generation = std::move(served.result), .reused_tokens = served.cached_tokens};
    for (std::size_t i = 0; i < reply.generation.candidates.size(); ++i) {
      const Message plain = {.role = "assistant", .content = reply.generation.candidates[i].text};
      reply.candidates.push_back(parsers_.empty() ? plain : parsers_[i].message());
    }
    for (const auto& [index, reason] : reasons_) reply.generation.candidates[index].finish_reason = reason;
    on_reply_(std::move(reply));
    return true;
  }

  bool prefilled() const override { return prefilled_; }

 private:
  DecodeOptions options_;
  std::vector<ReplyParser> parsers_;
  std::map<std::size_t, FinishReason> reasons_;
  OnReply on_reply_;
  bool prefilled_ = false;
  std::optional<GenerateStream> stream_;
};

class Deciding final : public Work {
 public:
  Deciding(const Decider& decider, MediaPrompt prompt, std::function<void(Decision)> on_decision)
      : Work(std::move(prompt)), decider_(decider), on_decision_(std::move(on_decision)) {}

  void submit(Scheduler& scheduler, const CacheScope& cache) override {
    stream_ = scheduler.submit_score(
        {.prompt = prompt().tokens, .targets = decider_.targets(), .cache = cache, .media = prompt().media});
  }

  bool poll() override {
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

std::unique_ptr<Work> generate_work(std::vector<Token> prompt, DecodeOptions options, OnReply on_reply) {
  return std::make_unique<Generating>(MediaPrompt{std::move(prompt)}, std::move(options), std::vector<ReplyParser>(),
                                      std::move(on_reply));
}

std::unique_ptr<Work> chat_work(const ChatTurn& turn, const DecodeOptions& options, OnReply on_reply) {
  validate(options);
  std::vector<ReplyParser> parsers;
  parsers.reserve(options.candidates);
  for (std::size_t i = 0; i < options.candidates; ++i) parsers.push_back(turn.parser(options, i));
  return std::make_unique<Generating>(MediaPrompt{turn.tokens(), turn.media()}, turn.constrain(options),
                                      std::move(parsers), std::move(on_reply));
}

std::unique_ptr<Work> decide_work(const Decider& decider, MediaPrompt prompt,
                                  std::function<void(Decision)> on_decision) {
  return std::make_unique<Deciding>(decider, std::move(prompt), std::move(on_decision));
}

ChatTurn checked_turn(const Model& model, const ChatTemplate& chat_template, std::span<const Message> messages,
                      const ChatOptions& options) {
  // A template may leave out what the assistant has said.
  for (const Message& message : messages) {
    if (message.role != "assistant") model.refuse_if_far_too_long(message.content, "a message");
  }
  return ChatTurn(model, chat_template, messages, options);
}

}  // namespace dunnock::batch
