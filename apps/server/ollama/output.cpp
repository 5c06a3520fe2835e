#include "ollama/output.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/json_writer.h"
#include "dunnock/openai.h"

namespace dunnock::server::ollama {
namespace {

using base::JsonWriter;

constexpr std::string_view json_lines = "application/x-ndjson";

/// Leaves the object open. `first_call` is the number of calls that went before.
JsonWriter begin_line(Api api, std::string_view model, const Message& part, std::size_t first_call) {
  JsonWriter out;
  out.begin_object().field("model", model).field("created_at", timestamp(std::time(nullptr)));
  if (api == Api::chat) out.key("message").begin_object().field("role", "assistant");
  out.field(api == Api::chat ? "content" : "response", part.content);
  if (!part.thinking.empty()) out.field("thinking", part.thinking);
  if (!part.tool_calls.empty()) {
    out.key("tool_calls").begin_array();
    for (const ToolCall& call : part.tool_calls) {
      out.begin_object().field("id", call.id).key("function").begin_object().field("index", first_call++);
      // A line break within the arguments would end the line.
      out.field("name", call.name).key("arguments").raw(base::Json::parse(call.arguments).dump());
      out.end_object().end_object();
    }
    out.end_array();
  }
  if (api == Api::chat) out.end_object();
  return out;
}

std::int64_t nanoseconds(Clock::duration time) { return std::chrono::nanoseconds(time).count(); }

class LineWriter final : public Responder {
 public:
  LineWriter(Api api, const ServedModel& served, Exchange& exchange, const Request& request)
      : Responder(served, exchange, request), api_(api) {
    if (api != Api::generate || request.messages.empty()) return;
    context_ = request.messages;
    context_.push_back({.role = "assistant"});
  }

  void on_prompt(std::size_t /*index*/, const Prompt& /*prompt*/, std::span<const PromptScore> /*scores*/) override {
    prompt_read_ = Clock::now();
  }

  void on_piece(std::size_t /*choice*/, const ReplyPiece& piece) override {
    unsent_.content += piece.text;
    unsent_.thinking += piece.thinking;
    unsent_.tool_calls.insert(unsent_.tool_calls.end(), piece.tool_calls.begin(), piece.tool_calls.end());
    if (!context_.empty()) context_.back().content += piece.text;
    if (with_logprobs_) openai::append_logprobs(served_.model, piece.raw, logprobs_);
    stopped_ = piece.raw.finish_reason == FinishReason::stop;
    if (!streaming_ || unsent_ == Message()) return;
    exchange_.send_part(json_lines, take_unsent().field("done", false).end_object().text() + '\n');
  }

  void on_end(const Usage& usage, const SamplingOptions& /*sampling*/) override {
    JsonWriter out = take_unsent();
    out.field("done", true).field("done_reason", stopped_ ? "stop" : "length").field("seed", seed_);
    if (std::ranges::any_of(context_, [](const Message& message) { return !message.media.empty(); })) {
      out.key("context").raw(context_with_media);
    } else if (!context_.empty()) {
      out.key("context").begin_array();
      for (const char byte : messages_to_json(context_)) out.value(static_cast<unsigned char>(byte));
      out.end_array();
    }
    const Clock::time_point arrived = exchange_.record().start;
    const Clock::time_point now = Clock::now();
    out.field("total_duration", nanoseconds(now - arrived)).field("load_duration", nanoseconds(loaded_ - arrived));
    out.field("prompt_eval_count", usage.prompt_tokens).field("prompt_eval_cached_count", usage.cached_tokens);
    out.field("prompt_eval_duration", nanoseconds(prompt_read_ - loaded_));
    out.field("eval_count", usage.completion_tokens).field("eval_duration", nanoseconds(now - prompt_read_));
    if (streaming_) {
      exchange_.send_part(json_lines, out.end_object().text() + '\n', true);
    } else {
      exchange_.send_json(out.end_object().text());
    }
  }

 private:
  JsonWriter take_unsent() {
    const Message part = std::exchange(unsent_, {});
    JsonWriter out = begin_line(api_, served_.name, part, sent_calls_);
    sent_calls_ += part.tool_calls.size();
    if (!logprobs_.empty()) out.key("logprobs").raw("[" + std::exchange(logprobs_, {}) + "]");
    return out;
  }

  Api api_;
  std::vector<Message> context_;  ///< The conversation, which /api/generate hands back as the bytes of its JSON.
  Message unsent_;
  std::string logprobs_;  ///< Those not yet sent, as JSON objects with commas between.
  std::size_t sent_calls_ = 0;
  bool stopped_ = false;
  Clock::time_point loaded_ = Clock::now();
  Clock::time_point prompt_read_ = loaded_;
};

}  // namespace

std::string timestamp(std::int64_t seconds) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(static_cast<std::time_t>(seconds)));
}

void answer(Api api, const ServedModel& served, Exchange& exchange, Request request) {
  auto responder = std::make_unique<LineWriter>(api, served, exchange, request);
  generate(served, exchange, std::move(request), std::move(responder));
}

std::string empty_answer(Api api, std::string_view model, std::string_view done_reason) {
  return begin_line(api, model, {}, 0).field("done", true).field("done_reason", done_reason).end_object().text() + '\n';
}

}  // namespace dunnock::server::ollama
