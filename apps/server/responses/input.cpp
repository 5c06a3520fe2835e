#include "responses/input.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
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
    for (const Json& item : Json::parse(stored->json).at("output").items()) {
      // A call that was cut was never made, so no result will answer it.
      if (!item.contains("call_id") || item.get("status", "") != "incomplete") add(item);
    }
  }

  void add_input(const Json& input) {
    if (!input.is_array()) {
      messages_.push_back({.role = "user", .content = input.as<std::string>()});
      return;
    }
    for (const Json& item : input.items()) add(type_of(item) == "item_reference" ? referenced(item) : item);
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

  Json referenced(const Json& reference) {
    const std::string_view id = reference.at("id").as_string();
    const std::string response_id = response_of_item(id);
    if (const auto stored = find(response_id)) {
      const auto [parsed, is_new] = outputs_.try_emplace(response_id);
      if (is_new) parsed->second = Json::parse(stored->json).at("output");
      for (const Json& item : parsed->second.items()) {
        if (item.at("id").as_string() != id) continue;
        referenced_bytes_ += item.dump().size();
        if (referenced_bytes_ <= most_referenced_bytes) return item;
        reference.reject(fmt::format("the references stand for more than {} bytes", most_referenced_bytes));
      }
    }
    throw HttpError(404, fmt::format("no stored response has an item '{}'", base::printable(id)), "not_found", "input");
  }

  void add(const Json& item) {
    const std::string_view type = type_of(item);
    if (type == "message") {
      add_message(item);
    } else if (type == "reasoning") {
      add_reasoning(item);
    } else if (type == "function_call" || type == "custom_tool_call") {
      add_call(item, type == "custom_tool_call");
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      check_keys(item, {"type", "id", "status", "call_id", "output", "name", "namespace", "caller", "created_by"});
      messages_.push_back({.role = "tool",
                           .content = read_text(item.at("output")),
                           .tool_call_id = item.get<std::string>("call_id", ""),
                           .name = item.get("name") ? function_name(item) : ""});
    } else {
      refuse_type(item, "messages, reasoning, and the calls and outputs of functions and custom tools are");
    }
  }

  void add_message(const Json& item) {
    check_keys(item, {"type", "id", "status", "role", "content", "phase"});
    const std::string_view role = one_of(item.at("role"), {"user", "assistant", "system", "developer"});
    std::string text = read_text(item.at("content"));
    if (role == "assistant" && in_reply() &&
        (messages_.back().content.empty() || !messages_.back().tool_calls.empty())) {
      messages_.back().content += text;
    } else {
      messages_.push_back({.role = std::string(role), .content = std::move(text)});
    }
  }

  /// Only its maker can read `encrypted_content`.
  void add_reasoning(const Json& item) {
    check_keys(item, {"type", "id", "status", "content", "summary", "encrypted_content"});
    std::string thinking;
    for (const char* key : {"content", "summary"}) {
      if (const std::optional<Json> parts = item.get(key); parts && thinking.empty()) thinking = read_text(*parts);
    }
    if (!thinking.empty()) reply().thinking += thinking;
  }

  void add_call(const Json& item, bool custom) {
    const std::string_view key = custom ? "input" : "arguments";
    check_keys(item, {"type", "id", "status", "call_id", "name", "namespace", key, "parsed_arguments", "caller",
                      "created_by"});
    auto arguments = item.at(key).as<std::string>();
    if (custom) arguments = base::JsonWriter().begin_object().field(custom_argument, arguments).end_object().text();
    if (arguments.empty()) arguments = "{}";
    reply().tool_calls.push_back({item.at("call_id").as<std::string>(), function_name(item), std::move(arguments)});
  }

  bool in_reply() const { return !messages_.empty() && messages_.back().role == "assistant"; }

  Message& reply() { return in_reply() ? messages_.back() : messages_.emplace_back(Message{.role = "assistant"}); }

  const History& history_;
  std::vector<Message> messages_;
  std::map<std::string, Json> outputs_;  ///< Of the responses that references have named.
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
