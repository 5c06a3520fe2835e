#include "request.h"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <limits>
#include <list>
#include <new>
#include <optional>
#include <utility>

#include "dunnock/conversation.h"
#include "fields.h"

namespace dunnock::server {
namespace {

constexpr std::size_t most_prompts_at_once = 8;
// Of generated tokens and their alternatives. A whole answer holds each as JSON, and a stream only as two numbers.
constexpr std::size_t most_listed = std::size_t{1} << 20;
constexpr std::size_t most_listed_in_a_stream = std::size_t{1} << 26;
constexpr std::size_t least_default_max_tokens = 16384;

ChatTurn render_chat(const Service& service, const Request& request) {
  // A template may leave out what the assistant has said, such as its thinking.
  std::string said;
  for (const Message& message : request.messages) {
    if (message.role != "assistant") said += message.content;
  }
  reading("messages", [&] { service.model.refuse_if_far_too_long(said, "the conversation"); });
  ChatTurn turn(service.model, service.chat_template(!request.chat.tools.empty()), request.messages, request.chat);
  reading("messages", [&] { service.scheduler.check(turn.tokens()); });
  return turn;
}

/// Where `max_tokens` is unset and the limit leaves room for any ordinary reply, the limit stands in for it.
void limit_logprobs(Request& request, std::size_t context_limit) {
  DecodeOptions& decode = request.decode;
  if (!decode.logprobs) return;
  const std::size_t most = request.stream ? most_listed_in_a_stream : most_listed;
  const std::size_t allowed = most / (request.prompts.size() * decode.candidates * (decode.top_logprobs + 1));
  const auto fits = [&](const Prompt& prompt) { return context_limit - prompt.tokens.size() <= allowed; };
  if (decode.max_tokens <= allowed || std::ranges::all_of(request.prompts, fits)) return;
  if (decode.max_tokens != std::numeric_limits<std::size_t>::max() || allowed < least_default_max_tokens) {
    refuse("max_tokens",
           fmt::format("must be at most {} with so many choices and logprobs: the limit is {} tokens and alternatives",
                       allowed, most));
  }
  decode.max_tokens = allowed;
}

class GenerateTask final : public Task {
 public:
  GenerateTask(Service& service, Exchange& answer, Request request, std::unique_ptr<Responder> responder)
      : Task(answer),
        service_(service),
        request_(std::move(request)),
        responder_(std::move(responder)),
        cache_(cache_scope(answer.request, request_.cache_labels)) {
    DecodeOptions& decode = request_.decode;
    if (request_.prompts.empty()) {
      const ChatTurn turn = render_chat(service, request_);
      request_.prompts.push_back({turn.prompt().text, turn.tokens()});
      for (std::size_t i = 0; i < decode.candidates; ++i) parsers_.push_back(turn.parser(decode, i));
      decode = turn.constrain(decode);
    }
    limit_logprobs(request_, service.model.context_limit());
    // The draft model has to read the whole prompt, which one token cannot repay.
    if (service.options.draft && decode.max_tokens > 1) decode.draft = &*service.options.draft;
    submit_prompts();
  }

  bool poll() override {
    for (auto run = running_.begin(); run != running_.end();) {
      run = pass_on(*run) ? running_.erase(run) : std::next(run);
    }
    const bool submitted = submit_prompts();
    if (running_.empty()) responder_->on_end(usage_, sampling_);
    return submitted;
  }

 private:
  struct Running {
    std::size_t prompt;
    GenerateStream stream;
    Metrics::Clock::time_point start = Metrics::Clock::now();
    bool has_spoken = false;
  };

  /// Prompts that generate go side by side, to share steps. Those that are only scored go in order, so that each finds
  /// the one before it in the cache.
  bool submit_prompts() {
    const std::size_t at_once = request_.decode.max_tokens > 1 ? most_prompts_at_once : 1;
    const std::size_t first = next_prompt_;
    for (; running_.size() < at_once && next_prompt_ < request_.prompts.size(); ++next_prompt_) {
      GenerateRequest one = {
          .prompt = request_.prompts[next_prompt_].tokens, .decode = request_.decode, .cache = cache_};
      if (request_.score_prompts) one.score_prompt = request_.decode.top_logprobs;
      one.on_prompt = [this, index = next_prompt_](std::span<const PromptScore> scores) {
        responder_->on_prompt(index, request_.prompts[index], scores);
      };
      running_.push_back({next_prompt_, service_.scheduler.submit(std::move(one))});
    }
    return next_prompt_ > first;
  }

  /// Returns whether the prompt is finished.
  bool pass_on(Running& run) {
    while (exchange->has_room()) {
      const std::optional<Piece> piece = run.stream.poll();
      if (!piece && !run.stream.done()) return false;
      if (!piece) {
        finish(run);
        return true;
      }
      if (!std::exchange(run.has_spoken, true)) service_.metrics.time_first_piece(run.start);
      responder_->on_piece(
          run.prompt * request_.decode.candidates + piece->candidate,
          parsers_.empty() ? ReplyPiece{.text = piece->text, .raw = *piece} : parsers_[piece->candidate].push(*piece));
    }
    return false;
  }

  void finish(Running& run) {
    const Served<Generation> served = run.stream.finish();
    const Usage usage = {request_.prompts[run.prompt].tokens.size(), served.cached_tokens,
                         served.result.timing.decode_tokens};
    service_.metrics.count_prompt(usage, run.start);
    usage_.add(usage);
    sampling_ = served.result.sampling;
  }

  Service& service_;
  Request request_;
  std::unique_ptr<Responder> responder_;
  CacheScope cache_;
  std::vector<ReplyParser> parsers_;  ///< In a chat, one for each candidate.
  std::list<Running> running_;
  std::size_t next_prompt_ = 0;
  Usage usage_;
  SamplingOptions sampling_;  ///< As they were used.
};

}  // namespace

CacheScope cache_scope(const HttpRequest& request, const CacheLabels& labels) {
  static std::atomic<std::uint64_t> groups = 0;
  // The lengths keep one text from posing as two.
  std::string text = fmt::format("{}:{}", request.api_key.size(), request.api_key);
  for (const auto& [name, label] : labels) text += fmt::format("{}:{}:{}", name, label.size(), label);
  // Every prompt and cache entry holds its partition, and a label may be megabytes long.
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  if (SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data()) == nullptr)
    throw std::bad_alloc();
  return {{digest.begin(), digest.end()}, ++groups};
}

void generate(Service& service, Exchange& exchange, Request request, std::unique_ptr<Responder> responder) {
  service.engine.add(std::make_unique<GenerateTask>(service, exchange, std::move(request), std::move(responder)));
}

}  // namespace dunnock::server
