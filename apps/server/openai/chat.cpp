// /v1/chat/completions

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/json_writer.h"
#include "openai/envelope.h"
#include "routes.h"

namespace dunnock::server {
namespace {

using base::Json;

constexpr Envelope::Kind kind = {"chatcmpl-", "chat.completion", "chat.completion.chunk"};

class ChatResponder final : public Envelope {
 public:
  ChatResponder(const ServedModel& served, Exchange& exchange, Fields& fields, const Request& request,
                bool old_functions)
      : Envelope(served, exchange, fields, kind, request),
        old_functions_(old_functions),
        choices_(request.decode.candidates) {}

  void on_piece(std::size_t index, const ReplyPiece& piece) override {
    Choice& choice = choices_[index];
    if (streaming_ && !std::exchange(choice.begun, true)) send(index, R"({"role":"assistant","content":""})");
    choice.content += piece.text;
    choice.thinking += piece.thinking;
    choice.has_called = choice.has_called || !piece.tool_calls.empty();
    if (streaming_) {
      choice.calls = piece.call_deltas;
    } else {
      for (const ToolCall& call : piece.tool_calls) choice.calls.push_back({0, call.id, call.name, call.arguments});
    }
    if (with_logprobs_) openai::append_logprobs(served_.model, piece.raw, choice.logprobs);

    if (streaming_) {
      const std::string delta = take_message(choice);
      if (delta != "{}" || !choice.logprobs.empty()) send(index, delta);
    }
    if (piece.raw.finish_reason) send(index, take_message(choice), piece.raw.finish_reason);
  }

 private:
  /// What has not been sent yet.
  struct Choice {
    std::string content = {};
    std::string thinking = {};
    std::vector<ToolCallDelta> calls = {};  ///< Parts of calls in a stream, and otherwise whole ones.
    std::string logprobs = {};              ///< As JSON objects with commas between.
    bool has_called = false;
    bool begun = false;
  };

  /// All that is unsent, as a delta or as the whole message.
  std::string take_message(Choice& choice) const {
    const std::string content = std::exchange(choice.content, {});
    const std::string thinking = std::exchange(choice.thinking, {});
    const std::vector<ToolCallDelta> calls = std::exchange(choice.calls, {});
    base::JsonWriter out;
    out.begin_object();
    if (!streaming_) {
      const bool only_calls = content.empty() && !calls.empty();
      out.field("role", "assistant").key("content").raw(only_calls ? "null" : base::json_quote(content));
      out.key("refusal").null();
    } else if (!content.empty()) {
      out.field("content", content);
    }
    if (!thinking.empty()) out.field("reasoning_content", thinking);
    if (!calls.empty()) old_functions_ ? write_function_call(out, calls) : write_calls(out, calls);
    return out.end_object().text();
  }

  static void write_function(base::JsonWriter& out, const std::string& name, const std::string& arguments) {
    out.begin_object();
    if (!name.empty()) out.field("name", name);
    out.field("arguments", arguments).end_object();
  }

  void write_calls(base::JsonWriter& out, const std::vector<ToolCallDelta>& calls) const {
    out.key("tool_calls").begin_array();
    for (const ToolCallDelta& call : calls) {
      out.begin_object();
      if (streaming_) out.field("index", call.index);
      if (!call.name.empty()) out.field("id", call.id).field("type", "function");
      write_function(out.key("function"), call.name, call.arguments);
      out.end_object();
    }
    out.end_array();
  }

  /// The older API has one call at most, so these are all parts of it.
  static void write_function_call(base::JsonWriter& out, const std::vector<ToolCallDelta>& parts) {
    std::string arguments;
    for (const ToolCallDelta& part : parts) arguments += part.arguments;
    write_function(out.key("function_call"), parts.front().name, arguments);
  }

  void send(std::size_t index, std::string_view message, std::optional<FinishReason> reason = {}) {
    const std::string logprobs = std::exchange(choices_[index].logprobs, {});
    const bool lists_logprobs = streaming_ ? !logprobs.empty() : with_logprobs_;
    const bool called = choices_[index].has_called && reason == FinishReason::stop;
    base::JsonWriter out;
    out.begin_object().field("index", index).key(streaming_ ? "delta" : "message").raw(message);
    out.key("logprobs").raw(lists_logprobs ? R"({"content":[)" + logprobs + R"(],"refusal":null})" : "null");
    const std::string_view call_reason = old_functions_ ? R"("function_call")" : R"("tool_calls")";
    out.key("finish_reason").raw(called ? call_reason : finish_reason_json(reason));
    add(index, out.end_object().text());
  }

  bool old_functions_;
  std::vector<Choice> choices_;
};

/// Reads `tools`, or else the `functions` of the older API. Returns whether it was those.
bool read_tools(Fields& fields) {
  for (const char* name : {"tools", "tool_choice"}) fields.read_option(name, name);
  fields.read_option("parallel_tool_calls", "parallel_calls");
  fields.read_option("function_call", "tool_choice");
  if (!fields.find("functions")) return false;
  if (fields.find("tools")) refuse("functions", "cannot be combined with tools");
  fields.read_option("functions", "tools");
  fields.set_option("functions", "parallel_calls", "false");
  return true;
}

/// In the older API, a message has a `function_call` with no id, and the next has the role "function".
std::vector<Message> read_messages(const Json& list) {
  if (!list.is_array()) return messages_from_json(list.dump());
  base::JsonWriter out;
  out.begin_array();
  std::string last_id;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Json message = list.at(i);
    out.begin_object();
    for (const auto& [key, value] : message.members()) {
      if (key == "function_call" && !value.is_null() && !message.get("tool_calls")) {
        last_id = "call_" + std::to_string(i);
        out.key("tool_calls").begin_array().begin_object().field("id", last_id);
        out.key("function").raw(value.dump()).end_object().end_array();
      } else if (key == "role" && value.as_string() == "function") {
        out.field("role", "tool").field("tool_call_id", last_id);
      } else if (!value.is_null() || key == "role") {
        out.key(key).raw(value.dump());
      }
    }
    out.end_object();
  }
  return messages_from_json(out.end_array().text());
}

/// vLLM's `add_generation_prompt` is the opposite of `continue_final_message`.
void read_continuation(Fields& fields) {
  if (const std::optional<bool> opens_a_turn = fields.get<bool>("add_generation_prompt")) {
    fields.set_option("add_generation_prompt", "continue_final_message", *opens_a_turn ? "false" : "true");
  }
  fields.read_option("continue_final_message", "continue_final_message");
}

}  // namespace

void answer_chat(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model(), read_keep_alive(fields));
  read_common_options(fields);
  fields.count("top_logprobs", 0, most_top_logprobs);
  for (const char* name : {"logprobs", "top_logprobs", "thinking_budget"}) fields.read_option(name, name);
  const bool old_functions = read_tools(fields);
  read_continuation(fields);
  fields.read_option("max_completion_tokens", "max_tokens");
  fields.read_option("chat_template_kwargs", "variables");
  fields.allow_only("modalities", R"(["text"])");
  read_think(fields, "think");
  fields.read_effort("reasoning_effort");

  Request request = fields.request();
  read_reply_start(fields, request);
  request.verbosity = fields.get<std::string>("verbosity").value_or("");
  if (request.decode.top_logprobs > 0 && !request.decode.logprobs) refuse("top_logprobs", "needs logprobs to be true");
  auto responder = std::make_unique<ChatResponder>(served, exchange, fields, request, old_functions);
  const Json messages = fields.require("messages");
  fields.finish();
  request.messages = reading("messages", [&] { return read_messages(messages); });
  generate(served, exchange, std::move(request), std::move(responder));
}

}  // namespace dunnock::server
