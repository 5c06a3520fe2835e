#include "request.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <list>
#include <optional>
#include <utility>

#include "base/sha256.h"
#include "fields.h"
#include "reply_start.h"

namespace dunnock::server {
namespace {

constexpr std::size_t most_prompts_at_once = 8;
// Of generated tokens and their alternatives. A whole answer holds each as JSON, and a stream only as two numbers.
constexpr std::size_t most_listed = std::size_t{1} << 20;
constexpr std::size_t most_listed_in_a_stream = std::size_t{1} << 26;
constexpr std::size_t least_default_max_tokens = 16384;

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
  GenerateTask(const ServedModel& served, Exchange& answer, Request request, std::unique_ptr<Responder> responder)
      : Task(answer),
        served_(served),
        request_(std::move(request)),
        responder_(std::move(responder)),
        cache_(cache_scope(answer.request, request_.cache_labels)) {
    if (!request_.use_cache) cache_.partition += std::to_string(cache_.group);
    DecodeOptions& decode = request_.decode;
    if (request_.prompts.empty()) {
      const ChatTurn turn = render_fitting_chat(served, request_);
      answer.record([&](Record& record) {
        for (const std::string& part : turn.unenforced()) {
          record.not_enforced.append(record.not_enforced.empty() ? "" : "; ").append(part);
        }
      });
      request_.prompts.push_back({turn.prompt().text, turn.tokens(), turn.media()});
      for (std::size_t i = 0; i < decode.candidates; ++i) parsers_.push_back(turn.parser(decode, i));
      decode = turn.constrain(decode);
    }
    if (!request_.reply_start.empty()) start_.emplace(served, request_);
    limit_logprobs(request_, served.model.context_limit());
    // The draft model has to read the whole prompt, which one token cannot repay.
    if (served.options.draft && decode.max_tokens > 1) decode.draft = &*served.options.draft;
    submit_prompts();
  }

  bool poll() override {
    for (auto run = running_.begin(); run != running_.end();) {
      run = pass_on(*run) ? running_.erase(run) : std::next(run);
    }
    const bool submitted = submit_prompts();
    if (running_.empty())
      responder_->on_end(usage_, resolve_sampling(served_.model.generation_defaults(), request_.decode));
    return submitted;
  }

 private:
  struct Running {
    std::size_t prompt;
    GenerateStream stream;
    Clock::time_point start = Clock::now();
    bool has_spoken = false;
    std::size_t generated = 0;
  };

  /// Prompts that generate go side by side, to share steps. Those that are only scored go in order, so that each finds
  /// the one before it in the cache.
  bool submit_prompts() {
    const std::size_t at_once = request_.decode.max_tokens > 1 ? most_prompts_at_once : 1;
    const std::size_t first = next_prompt_;
    for (; running_.size() < at_once && next_prompt_ < request_.prompts.size(); ++next_prompt_) {
      GenerateRequest one = {
          .prompt = request_.prompts[next_prompt_].tokens, .decode = request_.decode, .cache = cache_};
      one.adapter = served_.model.adapter();
      if (request_.score_prompts) one.score_prompt = request_.decode.top_logprobs;
      one.media = request_.prompts[next_prompt_].media;
      one.on_prompt = [this, index = next_prompt_](std::span<const PromptScore> scores) {
        responder_->on_prompt(index, request_.prompts[index], scores);
        if (start_) send(index, start_->piece());
      };
      exchange->record([&](Record& record) { record.usage.prompt_tokens += one.prompt.size(); });
      running_.push_back({next_prompt_, served_.scheduler.submit(std::move(one))});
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
      note(run, *piece);
      send(run.prompt, *piece);
      if (!piece->finish_reason && responder_->has_enough()) {
        count(run, {request_.prompts[run.prompt].tokens.size(), 0, run.generated});
        return true;
      }
    }
    return false;
  }

  void send(std::size_t prompt, const Piece& piece) {
    ReplyPiece reply =
        parsers_.empty() ? ReplyPiece{.text = piece.text, .raw = piece} : parsers_[piece.candidate].push(piece);
    if (start_) start_->hide_tokens(reply.raw);
    responder_->on_piece(prompt * request_.decode.candidates + piece.candidate, reply);
  }

  void note(Running& run, const Piece& piece) {
    if (!std::exchange(run.has_spoken, true)) served_.metrics.time_first_piece(run.start);
    run.generated += piece.tokens.size();
    exchange->record([&](Record& record) {
      record.usage.completion_tokens += piece.tokens.size();
      if (!record.first_piece) record.first_piece = Clock::now();
    });
  }

  void finish(Running& run) {
    const auto [generation, cached_tokens] = run.stream.finish();
    count(run, {generation.prompt_tokens, cached_tokens, generation.timing.decode_tokens});
  }

  void count(const Running& run, const Usage& usage) {
    served_.metrics.count_prompt(usage, run.start);
    usage_.add(usage);
    exchange->record([&](Record& record) {
      record.usage.cached_tokens += usage.cached_tokens;
      // Healing may have shortened the prompt.
      record.usage.prompt_tokens -= request_.prompts[run.prompt].tokens.size() - usage.prompt_tokens;
    });
  }

  const ServedModel& served_;
  Request request_;
  std::unique_ptr<Responder> responder_;
  CacheScope cache_;
  std::vector<ReplyParser> parsers_;  ///< In a chat, one for each candidate.
  std::optional<ReplyStart> start_;
  std::list<Running> running_;
  std::size_t next_prompt_ = 0;
  Usage usage_;
};

}  // namespace

CacheScope cache_scope(const HttpRequest& request, const CacheLabels& labels) {
  static std::atomic<std::uint64_t> groups = 0;
  // The lengths keep one text from posing as two.
  std::string text = fmt::format("{}:{}", request.api_key.size(), request.api_key);
  for (const auto& [name, label] : labels) text += fmt::format("{}:{}:{}", name, label.size(), label);
  // Every prompt and cache entry holds its partition, and a label may be megabytes long.
  const auto digest = base::sha256(text);
  return {{digest.begin(), digest.end()}, ++groups};
}

void generate(const ServedModel& served, Exchange& exchange, Request request, std::unique_ptr<Responder> responder) {
  served.require_generation();
  served.engine.add(std::make_unique<GenerateTask>(served, exchange, std::move(request), std::move(responder)));
}

ChatTurn render_chat(const ServedModel& served, Request request) {
  const ChatTemplate chat_template = served.chat_template(!request.chat.tools.empty());
  reading("verbosity", [&] {
    openai::apply_style({request.effort, request.verbosity}, chat_template, request.messages, request.chat);
  });
  return {served.model, chat_template, request.messages, std::move(request.chat)};
}

ChatTurn render_fitting_chat(const ServedModel& served, const Request& request) {
  reading("messages", [&] { refuse_if_far_too_long(served.model, request.messages); });
  ChatTurn turn = render_chat(served, request);
  reading("messages", [&] { served.scheduler.check(turn.tokens(), turn.media()); });
  return turn;
}

}  // namespace dunnock::server
