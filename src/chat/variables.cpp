#include "chat/variables.h"

#include <algorithm>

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

Value value_of(const ToolCall& call, bool plain) {
  Dict dict;
  if (!call.id.empty()) dict.set("id", text_of(call.id, true));
  dict.set("type", "function");
  dict.set("function", record({{"name", text_of(call.name, plain)},
                               {"arguments", Value::from_json(parse_arguments(call), plain)}}));
  return dict;
}

Value value_of(const Message& message) {
  const bool plain = message.role != "assistant";
  Dict dict;
  if (!message.thinking.empty()) dict.set("thinking", text_of(message.thinking, plain));
  dict.set("role", text_of(message.role, !is_known_role(message.role)));
  dict.set("content", text_of(message.content, plain));
  if (!message.thinking.empty()) dict.set("reasoning_content", text_of(message.thinking, plain));
  if (!message.tool_calls.empty()) {
    Items calls;
    for (const ToolCall& call : message.tool_calls) calls.push_back(value_of(call, plain));
    dict.set("tool_calls", std::move(calls));
  }
  if (!message.tool_call_id.empty()) dict.set("tool_call_id", text_of(message.tool_call_id, true));
  if (!message.name.empty()) dict.set("name", text_of(message.name, true));
  return dict;
}

void add_callers_variables(Dict& variables, std::string_view json) {
  for (const auto& [name, value] : parse_object(json, "the template's variables").members()) {
    if (name == "messages" || name == "tools" || name == "add_generation_prompt") value.reject("it cannot be set here");
    variables.set(jinja::Text(name), Value::from_json(value, true));
  }
}

}  // namespace

Value declaration_of(const Tool& tool) {
  return record({{"type", "function"},
                 {"function", record({{"name", text_of(tool.name, true)},
                                      {"description", text_of(tool.description, true)},
                                      {"parameters", Value::from_json(parse_parameters(tool), true)}})}});
}

Dict template_variables(const std::map<std::string, std::string>& special_tokens, std::span<const Message> messages,
                        const ChatOptions& options, bool open_reply) {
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
  for (const Message& message : messages) turns.push_back(value_of(message));
  variables.set("messages", std::move(turns));
  Items tools;
  for (const Tool& tool : options.tools) tools.push_back(declaration_of(tool));
  variables.set("tools", options.tools.empty() ? Value::none() : Value(std::move(tools)));
  variables.set("add_generation_prompt", open_reply);
  return variables;
}

}  // namespace dunnock::chat
