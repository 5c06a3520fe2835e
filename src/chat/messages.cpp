#include "chat/messages.h"

#include <set>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock {
namespace {

using base::Json;

Json parse(std::string_view text, std::string name) {
  return Json::parse(text, {.name = std::move(name), .error = ErrorKind::invalid_argument, .max_depth = 128});
}

/// An array, alone or as the member `name` of a whole request.
Json parse_list(std::string_view text, const char* name) {
  const Json document = parse(text, name);
  return document.is_object() && document.contains(name) ? document.at(name) : document;
}

std::string read_content(const Json& content) {
  if (!content.is_array()) return content.as<std::string>();
  std::string text;
  for (const Json& part : content.items()) {
    if (part.get("type", "text") != "text") part.reject("only text is supported", ErrorKind::unsupported);
    text += part.at("text").as_string();
  }
  return text;
}

/// A tool or a call may be wrapped as `{"type": "function", "function": ...}`.
Json function_of(const Json& item) {
  if (item.get("type", "function") != "function") item.reject("only functions are supported", ErrorKind::unsupported);
  return item.get("function").value_or(item);
}

ToolCall read_call(const Json& item) {
  const Json function = function_of(item);
  ToolCall call{.id = item.get<std::string>("id", ""), .name = function.at("name").as<std::string>()};
  if (const auto arguments = function.get("arguments")) {
    call.arguments = arguments->is_string() ? arguments->as<std::string>() : arguments->dump();
  }
  if (call.arguments.empty()) call.arguments = "{}";
  chat::parse_arguments(call);
  return call;
}

Message read_message(const Json& item) {
  Message message{.role = item.at("role").as<std::string>(),
                  .tool_call_id = item.get<std::string>("tool_call_id", ""),
                  .name = item.get<std::string>("name", "")};
  if (const auto content = item.get("content")) message.content = read_content(*content);
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (message.thinking.empty()) message.thinking = item.get(key, "");
  }
  if (const auto old = item.get("function_call"))
    old->reject("is not supported: use tool_calls", ErrorKind::unsupported);
  if (const auto calls = item.get("tool_calls")) {
    for (const Json& call : calls->items()) message.tool_calls.push_back(read_call(call));
  }
  return message;
}

void write_message(base::JsonWriter& out, const Message& message) {
  out.begin_object().field("role", message.role).field("content", message.content);
  if (!message.thinking.empty()) out.field("reasoning_content", message.thinking);
  if (!message.tool_calls.empty()) out.key("tool_calls").raw(tool_calls_to_json(message.tool_calls));
  if (!message.tool_call_id.empty()) out.field("tool_call_id", message.tool_call_id);
  if (!message.name.empty()) out.field("name", message.name);
  out.end_object();
}

}  // namespace

std::vector<Message> messages_from_json(std::string_view json) {
  std::vector<Message> messages;
  for (const Json& item : parse_list(json, "messages").items()) messages.push_back(read_message(item));
  return messages;
}

std::string messages_to_json(std::span<const Message> messages) {
  base::JsonWriter out;
  out.begin_array();
  for (const Message& message : messages) write_message(out, message);
  return out.end_array().text();
}

std::string tool_calls_to_json(std::span<const ToolCall> calls) {
  base::JsonWriter out;
  out.begin_array();
  for (const ToolCall& call : calls) {
    out.begin_object().field("id", call.id).field("type", "function").key("function");
    out.begin_object().field("name", call.name).field("arguments", call.arguments).end_object().end_object();
  }
  return out.end_array().text();
}

std::vector<Tool> tools_from_json(std::string_view json) {
  std::vector<Tool> tools;
  for (const Json& item : parse_list(json, "tools").items()) {
    const Json function = function_of(item);
    Tool tool{.name = function.at("name").as<std::string>(),
              .description = function.get<std::string>("description", "")};
    if (const auto parameters = function.get("parameters")) tool.parameters = parameters->dump();
    chat::parse_parameters(tool);
    tools.push_back(std::move(tool));
  }
  chat::check_names(tools);
  return tools;
}

namespace chat {

Json parse_object(std::string_view text, std::string name) {
  Json object = parse(text.empty() ? "{}" : text, std::move(name));
  if (!object.is_object()) object.reject("expected a JSON object");
  return object;
}

Json parse_arguments(const ToolCall& call) {
  return parse_object(call.arguments, fmt::format("the arguments of a call of '{}'", base::printable(call.name)));
}

Json parse_parameters(const Tool& tool) {
  return parse_object(tool.parameters, fmt::format("the parameters of the tool '{}'", base::printable(tool.name)));
}

void check_names(std::span<const Tool> tools) {
  std::set<std::string_view> names;
  for (const Tool& tool : tools) {
    if (tool.name.empty()) fail(ErrorKind::invalid_argument, "a tool has no name");
    if (!names.insert(tool.name).second) {
      fail(ErrorKind::invalid_argument, "two tools are named '{}'", base::printable(tool.name));
    }
  }
}

}  // namespace chat
}  // namespace dunnock
