#include "chat/call_writer.h"

#include "base/json_writer.h"
#include "chat/jinja/print.h"
#include "chat/messages.h"
#include "chat/variables.h"

namespace dunnock::chat {
namespace {

using base::Json;

std::string spaced_json(const jinja::Value& value) { return std::string(jinja::to_json(value).view()); }

std::string spaced_json(const Json& json) { return spaced_json(jinja::Value::from_json(json, false)); }

std::string python_value(const Json& value) {
  if (value.is_bool()) return value.as_bool() ? "True" : "False";
  return value.is_null() ? "None" : spaced_json(value);
}

std::string gemma_value(const Json& value) {
  if (value.is_string()) return fmt::format("{0}{1}{0}", gemma_quote, value.as_string());
  if (!value.is_array() && !value.is_object()) return value.dump();
  std::string text;
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (i > 0) text += ',';
    if (value.is_object()) text.append(value.member(i).key) += ':';
    text += gemma_value(value.is_object() ? value.member(i).value : value.at(i));
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

/// Without its markers.
std::string write_call(const CallSyntax& syntax, const ToolCall& call) {
  const Json arguments = parse_arguments(call);
  std::string members;
  switch (syntax.notation) {
    case Notation::xml:
      for (const auto& [key, value] : arguments.members()) {
        const std::string text = value.is_string() ? value.as<std::string>() : python_value(value);
        members += fmt::format("<parameter={}>\n{}\n{}\n", key, text, parameter_end);
      }
      return fmt::format("\n<function={}>\n{}</function>\n", call.name, members);
    case Notation::python:
      for (const auto& [key, value] : arguments.members()) {
        members += fmt::format("{}{}={}", members.empty() ? "" : ", ", key, python_value(value));
      }
      return fmt::format("{}({})", call.name, members);
    case Notation::gemma:
      return "call:" + call.name + gemma_value(arguments);
    case Notation::named_json:
      return fmt::format("{}{}{}", call.name, arguments_marker, spaced_json(arguments));
    default:
      return fmt::format(R"({{"name": {}, "{}": {}}})", base::json_quote(call.name), syntax.arguments_key,
                         spaced_json(arguments));
  }
}

}  // namespace

std::string write_calls(const CallSyntax& syntax, std::span<const ToolCall> calls) {
  const auto marked = [&](std::string_view inner) {
    return fmt::format("{0}{1}{2}{1}{3}", syntax.open, syntax.padding, inner, syntax.close);
  };
  std::string text;
  for (const ToolCall& call : calls) {
    const std::string written = write_call(syntax, call);
    if (!text.empty()) text += syntax.list ? ", " : "\n";
    text += syntax.list ? written : marked(written);
  }
  return syntax.list ? marked("[" + text + "]") : text;
}

std::vector<Message> declare_in_text(std::span<const Message> messages, std::span<const Tool> tools) {
  std::vector<Message> result;
  bool after_result = false;
  for (const Message& message : messages) {
    const bool is_result = message.role == "tool";
    if (is_result) {
      // Many templates insist that user and assistant take turns.
      if (!after_result) result.emplace_back();
      result.back().content +=
          fmt::format("{}<tool_response>\n{}\n</tool_response>", after_result ? "\n" : "", message.content);
    } else {
      result.push_back(message);
    }
    after_result = is_result;
  }
  if (tools.empty()) return result;

  if (result.empty() || result[0].role != "system") result.insert(result.begin(), {.role = "system"});
  std::string& system = result[0].content;
  system += system.empty() ? "You can call these tools:\n" : "\n\nYou can call these tools:\n";
  for (const Tool& tool : tools) system += spaced_json(declaration_of(tool)) + "\n";
  system += "\nTo call one, write:\n<tool_call>\n{\"name\": NAME, \"arguments\": ARGUMENTS}\n</tool_call>";
  return result;
}

}  // namespace dunnock::chat
