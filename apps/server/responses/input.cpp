#include "responses/input.h"

#include <fmt/core.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "responses/ids.h"
#include "responses/tools.h"
#include "translate.h"

namespace dunnock::server::responses {
namespace {

using base::Json;

// A few bytes of a request can stand for a large stored item.
constexpr std::size_t most_referenced_bytes = 16'000'000;

/// Reads items into messages. The thinking, the text and the calls of one reply are items of their own, but one
/// message.
class ItemReader {
 public:
  explicit ItemReader(const History& history) : history_(history) {}

  void add_previous(std::string_view id) {
    const auto stored = find(id);
    if (!stored) {
      throw HttpError(404, no_such_response(id) + " for this key and these cache labels", "previous_response_not_found",
                      "previous_response_id");
    }
    messages_ = stored->input;
    for (const Message& part : stored->output) add_to_reply(part);
  }

  void add_input(const Json& input) {
    if (!input.is_array()) {
      messages_.push_back({.role = "user", .content = input.as<std::string>()});
      return;
    }
    for (const Json& item : input.items()) add(item);
  }

  std::vector<Message> take() { return std::move(messages_); }

 private:
  static std::string_view type_of(const Json& item) {
    return item.get("type", item.contains("id") && !item.contains("role") ? "item_reference" : "message");
  }

  std::shared_ptr<const StoredResponse> find(std::string_view id) const {
    auto stored = history_.store.find(id, history_.api_key);
    return stored && stored->partition == history_.partition ? stored : nullptr;
  }

  void add_referenced(const Json& reference) {
    const std::string_view id = reference.at("id").as_string();
    const auto [response_id, index] = place_of_item(id);
    const auto stored = find(response_id);
    if (!stored || index >= stored->output.size()) {
      throw HttpError(404, fmt::format("no stored response has an item '{}'", base::printable(id)), "not_found",
                      "input");
    }
    referenced_bytes_ += bytes_of({&stored->output[index], 1});
    if (referenced_bytes_ > most_referenced_bytes) {
      reference.reject(fmt::format("the references stand for more than {} bytes", most_referenced_bytes));
    }
    add_to_reply(stored->output[index]);
  }

  void add(const Json& item) {
    const std::string_view type = type_of(item);
    if (type == "message") {
      add_message(item);
    } else if (type == "item_reference") {
      add_referenced(item);
    } else if (type == "reasoning") {
      add_reasoning(item);
    } else if (type == "function_call" || type == "custom_tool_call") {
      add_call(item, type == "custom_tool_call");
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      check_keys(item, {"type", "id", "status", "call_id", "output", "name", "namespace", "caller", "created_by"});
      messages_.push_back({.role = "tool",
                           .tool_call_id = item.get<std::string>("call_id", ""),
                           .name = item.get("name") ? function_name(item) : ""});
      append_content(item.at("output"), messages_.back());
    } else {
      refuse_type(item, "messages, reasoning, and the calls and outputs of functions and custom tools are");
    }
  }

  void add_message(const Json& item) {
    check_keys(item, {"type", "id", "status", "role", "content", "phase"});
    const std::string_view role = one_of(item.at("role"), {"user", "assistant", "system", "developer"});
    Message message = {.role = std::string(role)};
    if (role == "assistant") {
      message.content = read_text(item.at("content"));
      add_to_reply(message);
    } else {
      append_content(item.at("content"), message);
      messages_.push_back(std::move(message));
    }
  }

  /// Only its maker can read `encrypted_content`.
  void add_reasoning(const Json& item) {
    check_keys(item, {"type", "id", "status", "content", "summary", "encrypted_content"});
    std::string thinking;
    for (const char* key : {"content", "summary"}) {
      if (const std::optional<Json> parts = item.get(key); parts && thinking.empty()) thinking = read_text(*parts);
    }
    if (!thinking.empty()) add_to_reply({.role = "assistant", .thinking = std::move(thinking)});
  }

  void add_call(const Json& item, bool custom) {
    const std::string_view key = custom ? "input" : "arguments";
    check_keys(item, {"type", "id", "status", "call_id", "name", "namespace", key, "parsed_arguments", "caller",
                      "created_by"});
    auto arguments = item.at(key).as<std::string>();
    if (custom) arguments = base::JsonWriter().begin_object().field(custom_argument, arguments).end_object().text();
    if (arguments.empty()) arguments = "{}";
    const ToolCall call = {item.at("call_id").as<std::string>(), function_name(item), std::move(arguments)};
    add_to_reply({.role = "assistant", .tool_calls = {call}});
  }

  /// Text after calls belongs to their reply. Text or thinking straight after text starts another.
  void add_to_reply(const Message& part) {
    const bool in_reply = !messages_.empty() && messages_.back().role == "assistant";
    const bool after_text = in_reply && !messages_.back().content.empty() && messages_.back().tool_calls.empty();
    if (!in_reply || (after_text && !(part.content.empty() && part.thinking.empty()))) {
      messages_.push_back(part);
      return;
    }
    Message& reply = messages_.back();
    reply.thinking += part.thinking;
    reply.content += part.content;
    reply.tool_calls.insert(reply.tool_calls.end(), part.tool_calls.begin(), part.tool_calls.end());
  }

  const History& history_;
  std::vector<Message> messages_;
  std::size_t referenced_bytes_ = 0;
};

}  // namespace

std::vector<Message> read_conversation(Fields& fields, const History& history) {
  ItemReader reader(history);
  const auto previous = fields.get<std::string>("previous_response_id");
  if (previous) {
    reader.add_previous(*previous);
  } else {
    fields.require("input");
  }
  fields.read("input", [&](const Json& input) { reader.add_input(input); });
  return reader.take();
}

}  // namespace dunnock::server::responses
