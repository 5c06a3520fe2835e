// /v1/messages

#include <fmt/core.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "anthropic/input.h"
#include "base/json_writer.h"
#include "blocks.h"
#include "routes.h"
#include "translate.h"

namespace dunnock::server {
namespace anthropic {
namespace {

using base::JsonWriter;

/// Anthropic counts cached tokens apart from the other input.
void write_usage(JsonWriter& out, const Usage& usage) {
  out.key("usage").begin_object().field("input_tokens", usage.prompt_tokens - usage.cached_tokens);
  out.field("cache_read_input_tokens", usage.cached_tokens).field("cache_creation_input_tokens", 0);
  out.field("output_tokens", usage.completion_tokens).end_object();
}

class MessageWriter final : public BlockResponder {
 public:
  MessageWriter(const ServedModel& served, Exchange& exchange, const Request& request, bool shows_thinking)
      : BlockResponder(served, exchange, request), opening_(typed("message")), shows_thinking_(shows_thinking) {
    opening_.field("id", "msg_" + random_id()).field("role", "assistant").field("model", served.name);
    opening_.field("seed", seed_);
  }

  void on_prompt(std::size_t /*index*/, const Prompt& prompt, std::span<const PromptScore> /*scores*/) override {
    JsonWriter message = opening_;
    message.key("content").raw("[]").key("stop_reason").null().key("stop_sequence").null();
    write_usage(message, {.prompt_tokens = prompt.tokens.size()});
    send("message_start", [&](JsonWriter& out) { out.key("message").raw(message.end_object().text()); });
  }

  void on_piece(std::size_t choice, const ReplyPiece& piece) override {
    stop_ = piece.raw.stop;
    BlockResponder::on_piece(choice, piece);
  }

  void on_end(const Usage& usage, const SamplingOptions& /*sampling*/) override {
    if (streaming_) {
      send("message_delta", [&](JsonWriter& out) {
        write_stop(out.key("delta").begin_object());
        write_usage(out.end_object(), usage);
      });
      exchange_.send_part(event_stream, typed_event("message_stop", [](JsonWriter& /*out*/) {}), true);
      return;
    }
    JsonWriter& out = opening_.key("content").begin_array();
    for (const Block& block : blocks()) {
      // The input of a call must be an object, and half of one is not.
      if (block.kind != Block::Kind::call || !block.cut) out.raw(block_json(block, true));
    }
    write_stop(out.end_array());
    write_usage(out, usage);
    exchange_.send_json(out.end_object().text());
  }

 private:
  void on_block_begin(const Block& block) override {
    send("content_block_start",
         [&](JsonWriter& out) { out.field("index", block.index).key("content_block").raw(block_json(block, false)); });
  }

  void on_block_delta(const Block& block, std::string_view delta) override {
    if (block.kind == Block::Kind::call) send_delta(block, "input_json_delta", "partial_json", delta);
    if (block.kind == Block::Kind::text) send_delta(block, "text_delta", "text", delta);
    if (block.kind == Block::Kind::thinking && shows_thinking_) send_delta(block, "thinking_delta", "thinking", delta);
  }

  void on_block_end(const Block& block) override {
    if (block.kind == Block::Kind::thinking) send_delta(block, "signature_delta", "signature", signature_of(block));
    send("content_block_stop", [&](JsonWriter& out) { out.field("index", block.index); });
  }

  std::string signature_of(const Block& thinking) const {
    return std::string(signature_start) + (shows_thinking_ ? "" : thinking.content);
  }

  std::string block_json(const Block& block, bool ended) const {
    if (block.kind == Block::Kind::text) return typed("text").field("text", block.content).end_object().text();
    JsonWriter out = typed(block.kind == Block::Kind::call ? "tool_use" : "thinking");
    if (block.kind == Block::Kind::call) {
      out.field("id", block.call_id).field("name", block.name).key("input").raw(ended ? block.content : "{}");
    } else {
      out.field("thinking", shows_thinking_ ? block.content : "").field("signature", ended ? signature_of(block) : "");
    }
    return out.end_object().text();
  }

  std::string_view stop_reason() const {
    if (finish_reason() == FinishReason::context) return "model_context_window_exceeded";
    if (finish_reason() != FinishReason::stop) return "max_tokens";
    if (has_calls()) return "tool_use";
    return stop_.empty() ? "end_turn" : "stop_sequence";
  }

  void write_stop(JsonWriter& out) const {
    const std::string_view reason = stop_reason();
    out.field("stop_reason", reason).key("stop_sequence").raw(text_or_null(reason == "stop_sequence" ? stop_ : ""));
  }

  template <class Members>
  void send(std::string_view type, const Members& members) {
    if (streaming_) exchange_.send_part(event_stream, typed_event(type, members));
  }

  void send_delta(const Block& block, std::string_view type, std::string_view key, std::string_view text) {
    send("content_block_delta", [&](JsonWriter& out) {
      out.field("index", block.index).key("delta").raw(typed(type).field(key, text).end_object().text());
    });
  }

  JsonWriter opening_;  ///< An open message.
  std::string stop_;
  bool shows_thinking_;
};

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 408:
      return "timeout_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

}  // namespace
}  // namespace anthropic

void answer_message(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model());
  auto [request, shows_thinking] = anthropic::translate(fields);
  auto responder = std::make_unique<anthropic::MessageWriter>(served, exchange, request, shows_thinking);
  generate(served, exchange, std::move(request), std::move(responder));
}

void answer_count_tokens(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model());
  const Request request = anthropic::translate(fields).request;
  exchange.send_json(fmt::format(R"({{"input_tokens":{}}})", render_chat(served, request).tokens().size()));
}

std::string anthropic_error(const HttpError& error, bool in_stream) {
  const auto members = [&](base::JsonWriter& out) {
    out.key("error").begin_object().field("type", anthropic::error_type(error.status));
    out.field("message", error.what());
    if (!error.code.empty()) out.key("details").begin_object().field("error_code", error.code).end_object();
    out.end_object();
  };
  if (in_stream) return typed_event("error", members);
  base::JsonWriter out = typed("error");
  members(out);
  return out.end_object().text();
}

}  // namespace dunnock::server
