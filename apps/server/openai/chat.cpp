// /v1/chat/completions

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "base/json_writer.h"
#include "openai/envelope.h"
#include "routes.h"

namespace dunnock::server {
namespace {

using base::Json;

constexpr Envelope::Kind kind = {"chatcmpl-", "chat.completion", "chat.completion.chunk"};
constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

class ChatResponder final : public Envelope {
 public:
  ChatResponder(const ServedModel& served, Exchange& exchange, Fields& fields, const Request& request)
      : Envelope(served, exchange, fields, kind, request),
        model_(served.model),
        with_logprobs_(request.decode.logprobs),
        most_calls_(fields.get<bool>("parallel_tool_calls").value_or(true) ? unlimited : 1),
        choices_(request.decode.candidates) {}

  void on_piece(std::size_t index, const ReplyPiece& piece) override {
    Choice& choice = choices_[index];
    if (streaming() && !std::exchange(choice.begun, true)) send(index, R"({"role":"assistant","content":""})");
    choice.unsent.content += piece.text;
    choice.unsent.thinking += piece.thinking;
    for (const ToolCall& call : piece.tool_calls) {
      if (choice.sent_calls + choice.unsent.tool_calls.size() < most_calls_) choice.unsent.tool_calls.push_back(call);
    }
    if (with_logprobs_) append_logprobs(model_, piece.raw, choice.logprobs);

    if (streaming()) {
      const std::string delta = take_message(choice);
      if (delta != "{}" || !choice.logprobs.empty()) send(index, delta);
    }
    if (piece.raw.finish_reason) send(index, take_message(choice), piece.raw.finish_reason);
  }

 private:
  struct Choice {
    Message unsent = {};
    std::string logprobs = {};  ///< Those not yet sent, as JSON objects with commas between.
    std::size_t sent_calls = 0;
    bool begun = false;
  };

  /// All that is unsent, as a delta or as the whole message.
  std::string take_message(Choice& choice) const {
    const Message message = std::exchange(choice.unsent, {});
    base::JsonWriter out;
    out.begin_object();
    if (!streaming()) {
      const bool only_calls = message.content.empty() && !message.tool_calls.empty();
      out.field("role", "assistant").key("content").raw(only_calls ? "null" : base::json_quote(message.content));
      out.key("refusal").null();
    } else if (!message.content.empty()) {
      out.field("content", message.content);
    }
    if (!message.thinking.empty()) out.field("reasoning_content", message.thinking);
    if (message.tool_calls.empty()) return out.end_object().text();

    out.key("tool_calls").begin_array();
    for (const ToolCall& call : message.tool_calls) {
      out.begin_object();
      if (streaming()) out.field("index", choice.sent_calls);
      out.field("id", call.id).field("type", "function").key("function").begin_object();
      out.field("name", call.name).field("arguments", call.arguments).end_object().end_object();
      ++choice.sent_calls;
    }
    return out.end_array().end_object().text();
  }

  void send(std::size_t index, std::string_view message, std::optional<FinishReason> reason = {}) {
    const std::string logprobs = std::exchange(choices_[index].logprobs, {});
    const bool lists_logprobs = streaming() ? !logprobs.empty() : with_logprobs_;
    const bool called = choices_[index].sent_calls > 0 && reason == FinishReason::stop;
    base::JsonWriter out;
    out.begin_object().field("index", index).key(streaming() ? "delta" : "message").raw(message);
    out.key("logprobs").raw(lists_logprobs ? R"({"content":[)" + logprobs + R"(],"refusal":null})" : "null");
    out.key("finish_reason").raw(called ? R"("tool_calls")" : finish_reason_json(reason));
    add(index, out.end_object().text());
  }

  const Model& model_;
  bool with_logprobs_;
  std::size_t most_calls_;  ///< Any more are left out.
  std::vector<Choice> choices_;
};

/// Nothing is enforced on a reply that is free to be any text or a call, so it can keep no promise about its form.
void check_not_strict(const Json& tools) {
  for (const Json& tool : tools.items()) {
    if (tool.get("strict", false) || tool.get("function").value_or(tool).get("strict", false)) {
      refuse("tools", "can be strict only if tool_choice is required or one function, or beside a response_format");
    }
  }
}

}  // namespace

void answer_chat(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model(), read_keep_alive(fields));
  read_common_options(fields);
  fields.count("top_logprobs", 0, most_top_logprobs);
  for (const char* name : {"logprobs", "top_logprobs", "tools", "tool_choice", "thinking_budget"}) {
    fields.read_option(name, name);
  }
  read_max_tokens(fields, "max_completion_tokens");
  fields.read_option("chat_template_kwargs", "variables");
  fields.allow_only("modalities", R"(["text"])");
  read_think(fields, "think");
  fields.read("reasoning_effort", [&](const Json& word) { set_effort(fields, "reasoning_effort", word.as_string()); });

  Request request = fields.request();
  request.verbosity = fields.get<std::string>("verbosity").value_or("");
  if (request.decode.top_logprobs > 0 && !request.decode.logprobs) refuse("top_logprobs", "needs logprobs to be true");
  if (request.chat.tool_choice == ToolChoice::automatic && !request.decode.constraint)
    fields.read("tools", check_not_strict);
  auto responder = std::make_unique<ChatResponder>(served, exchange, fields, request);
  const Json messages = fields.require("messages");
  fields.finish();
  request.messages = reading("messages", [&] { return messages_from_json(messages.dump()); });
  generate(served, exchange, std::move(request), std::move(responder));
}

}  // namespace dunnock::server
