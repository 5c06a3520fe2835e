#include "chat/variables.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "chat/messages.h"

namespace dunnock::chat {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Value;

Value text_of(std::string_view bytes, bool plain) { return jinja::Text(base::repair_utf8(bytes), plain); }

Value record(std::initializer_list<Dict::Entry> entries) {
  Dict dict;
  for (const auto& [key, value] : entries) dict.set(key, value);
  return dict;
}

/// Templates build control tokens out of roles, as in `'<|' + role + '|>'`, so a known role cannot be plain.
bool is_known_role(std::string_view role) {
  constexpr std::string_view roles[] = {"system", "developer", "user", "assistant", "tool", "ipython", "observation"};
  return std::find(std::begin(roles), std::end(roles), role) != std::end(roles);
}

Value value_of(const ToolCall& call) {
  Dict dict;
  if (!call.id.empty()) dict.set("id", text_of(call.id, true));
  dict.set("type", "function");
  dict.set("function",
           record({{"name", text_of(call.name, true)}, {"arguments", Value::from_json(parse_arguments(call), true)}}));
  return dict;
}

Value value_of(const Message& message, const MarkerTest& is_marker, bool always_parts) {
  const auto spoken = [&](std::string_view bytes) {
    return message.role == "assistant" ? Value(text_with_markers(bytes, is_marker)) : text_of(bytes, true);
  };
  const Value thinking = spoken(message.thinking);
  Dict dict;
  if (!message.thinking.empty()) dict.set("thinking", thinking);
  dict.set("role", text_of(message.role, !is_known_role(message.role)));
  if (message.media.empty() && !always_parts) {
    dict.set("content", spoken(message.content));
  } else {
    Items parts;
    for (const auto& [text, media] : content_parts(message)) {
      parts.push_back(media == nullptr ? record({{"type", "text"}, {"text", spoken(text)}})
                                       : record({{"type", media->kind() == MediaKind::image ? "image" : "audio"}}));
    }
    if (parts.empty()) parts.push_back(record({{"type", "text"}, {"text", ""}}));
    dict.set("content", std::move(parts));
  }
  if (!message.thinking.empty()) dict.set("reasoning_content", thinking);
  if (!message.tool_calls.empty()) {
    Items calls;
    for (const ToolCall& call : message.tool_calls) calls.push_back(value_of(call));
    dict.set("tool_calls", std::move(calls));
  }
  if (!message.tool_call_id.empty()) dict.set("tool_call_id", text_of(message.tool_call_id, true));
  if (!message.name.empty()) dict.set("name", text_of(message.name, true));
  return dict;
}

void add_callers_variables(Dict& variables, std::string_view json) {
  const base::Json given = parse_object(json, "the template's variables");
  // Templates have two names for one switch.
  for (const auto& [name, twin] : {std::pair{"thinking", "enable_thinking"}, {"enable_thinking", "thinking"}}) {
    if (const auto value = given.get(name); value && value->is_bool()) variables.set(twin, value->as_bool());
  }
  for (const auto& [name, value] : given.members()) {
    if (name == "messages" || name == "tools" || name == "add_generation_prompt") value.reject("it cannot be set here");
    variables.set(jinja::Text(name), Value::from_json(value, true));
  }
}

}  // namespace

jinja::Text text_with_markers(std::string_view bytes, const MarkerTest& is_marker) {
  constexpr std::size_t longest_tag = 64;
  if (!is_marker) return jinja::Text(base::repair_utf8(bytes), true);
  const std::string valid = base::repair_utf8(bytes);
  const std::string_view all = valid;
  jinja::Text text;
  for (auto at = all.find_first_of("<["); at != std::string_view::npos; at = all.find_first_of("<[", at + 1)) {
    const std::string_view brackets = all[at] == '<' ? "<>" : "[]";
    const std::string_view ahead = all.substr(at, longest_tag);
    const std::string_view tag = ahead.substr(0, ahead.find_first_of(brackets, 1) + 1);
    if (at < text.size() || !tag.ends_with(brackets[1]) || !is_marker(tag)) continue;
    text.append(all.substr(text.size(), at - text.size()), true);
    text.append(tag);
  }
  text.append(all.substr(text.size()), true);
  return text;
}

Value declaration_of(const Tool& tool) {
  return record({{"type", "function"},
                 {"function", record({{"name", text_of(tool.name, true)},
                                      {"description", text_of(tool.description, true)},
                                      {"parameters", Value::from_json(parse_parameters(tool), true)}})}});
}

Dict template_variables(const std::map<std::string, std::string>& special_tokens, std::span<const Message> messages,
                        const ChatOptions& options, bool open_reply, const MarkerTest& is_marker, bool always_parts) {
  check_names(options.tools);
  Dict variables;
  for (const auto& [name, spelling] : special_tokens) variables.set(text_of(name, false), text_of(spelling, false));
  variables.set("documents", Value::none());
  add_callers_variables(variables, options.variables);
  if (options.thinking) {
    variables.set("enable_thinking", *options.thinking);
    variables.set("thinking", *options.thinking);
  }
  Items turns;
  for (const Message& message : messages) turns.push_back(value_of(message, is_marker, always_parts));
  variables.set("messages", std::move(turns));
  Items tools;
  for (const Tool& tool : options.tools) tools.push_back(declaration_of(tool));
  variables.set("tools", options.tools.empty() ? Value::none() : Value(std::move(tools)));
  variables.set("add_generation_prompt", open_reply);
  return variables;
}

}  // namespace dunnock::chat
