#include "chat_choice.h"

#include <algorithm>

namespace dunnock::server {
namespace {

/// Leaves the object open.
void begin_token(base::JsonWriter& out, const Tokenizer& tokenizer, const TokenLogprob& entry) {
  out.begin_object().field("token", token_label(tokenizer, entry.token)).field("logprob", entry.logprob);
  out.key("bytes").begin_array();
  for (const char byte : tokenizer.bytes(entry.token)) out.value(static_cast<unsigned char>(byte));
  out.end_array();
}

}  // namespace

void ChatChoice::add(const Piece& piece) {
  const ReplyPiece parsed = parser_.push(piece);
  if (settings_.envelope.streaming() && !std::exchange(begun_, true)) {
    send("delta", R"({"role":"assistant","content":""})");
  }
  if (settings_.with_logprobs) note_logprobs(piece);
  if (settings_.envelope.streaming()) {
    send_delta(parsed);
    if (piece.finish_reason) send("delta", "{}", piece.finish_reason);
  } else if (piece.finish_reason) {
    send_message(*piece.finish_reason);
  }
}

void ChatChoice::note_logprobs(const Piece& piece) {
  const Tokenizer& tokenizer = *settings_.model.tokenizer();
  const std::vector<Token>& ends = settings_.model.end_tokens();
  std::size_t count = piece.tokens.size();
  // As at OpenAI, the token that ends a message is no part of its content.
  if (piece.finish_reason == FinishReason::stop && count > 0 && std::ranges::count(ends, piece.tokens.back()) > 0)
    --count;
  for (std::size_t i = 0; i < count; ++i) {
    base::JsonWriter out;
    begin_token(out, tokenizer, {piece.tokens[i], piece.logprobs[i]});
    out.key("top_logprobs").begin_array();
    for (std::size_t rank = 0; !piece.top_logprobs.empty() && rank < piece.top_logprobs[i].size(); ++rank) {
      begin_token(out, tokenizer, piece.top_logprobs[i][rank]);
      out.end_object();
    }
    logprobs_.push_back(out.end_array().end_object().text());
  }
}

void ChatChoice::send_delta(const ReplyPiece& piece) {
  base::JsonWriter out;
  out.begin_object();
  if (!piece.text.empty()) out.field("content", piece.text);
  if (!piece.thinking.empty()) out.field("reasoning_content", piece.thinking);
  write_calls(out, piece.tool_calls);
  if (out.end_object().text() != "{}" || !logprobs_.empty()) send("delta", out.text());
}

void ChatChoice::send_message(FinishReason reason) {
  const Message& message = parser_.message();
  const bool only_calls = message.content.empty() && !message.tool_calls.empty();
  base::JsonWriter out;
  out.begin_object().field("role", "assistant");
  out.key("content").raw(only_calls ? "null" : base::json_quote(message.content)).key("refusal").null();
  if (!message.thinking.empty()) out.field("reasoning_content", message.thinking);
  write_calls(out, message.tool_calls);
  send("message", out.end_object().text(), reason);
}

void ChatChoice::write_calls(base::JsonWriter& out, const std::vector<ToolCall>& calls) {
  const std::size_t count = std::min(calls.size(), settings_.most_calls - calls_);
  if (count == 0) return;
  out.key("tool_calls").begin_array();
  for (const ToolCall& call : std::span(calls).first(count)) {
    out.begin_object();
    if (settings_.envelope.streaming()) out.field("index", calls_);
    out.field("id", call.id).field("type", "function").key("function").begin_object();
    out.field("name", call.name).field("arguments", call.arguments).end_object().end_object();
    ++calls_;
  }
  out.end_array();
}

void ChatChoice::send(std::string_view key, std::string_view body, std::optional<FinishReason> reason) {
  base::JsonWriter out;
  out.begin_object().field("index", index_).key(key).raw(body).key("logprobs");
  if (!logprobs_.empty() || (settings_.with_logprobs && !settings_.envelope.streaming())) {
    out.begin_object().key("content").begin_array();
    for (const std::string& entry : std::exchange(logprobs_, {})) out.raw(entry);
    out.end_array().key("refusal").null().end_object();
  } else {
    out.null();
  }
  if (reason) {
    out.field("finish_reason", calls_ > 0 && reason == FinishReason::stop ? "tool_calls" : openai_reason(*reason));
  } else {
    out.key("finish_reason").null();
  }
  settings_.envelope.add(index_, out.end_object().text());
}

}  // namespace dunnock::server
