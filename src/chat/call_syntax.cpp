#include "chat/call_syntax.h"

#include <algorithm>
#include <map>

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

/// Whether `properties` names every argument that the schema speaks of.
bool lists_all_arguments(const Json& schema) {
  constexpr std::string_view simple[] = {"type",  "properties",  "required", "$schema",    "$id",
                                         "title", "description", "$defs",    "definitions"};
  for (const auto& [key, value] : schema.members()) {
    if (std::find(std::begin(simple), std::end(simple), key) == std::end(simple)) return false;
  }
  const auto properties = schema.get("properties");
  if (!properties || !properties->is_object()) return schema.size() == 0;
  if (const auto required = schema.get("required")) {
    for (const Json& name : required->items()) {
      if (!properties->contains(name.as_string())) return false;
    }
  }
  return true;
}

bool allows_object(const Json& type) {
  if (!type.is_array()) return type.as_string() == "object";
  bool found = false;
  for (const Json& one : type.items()) found |= one.as_string() == "object";
  return found;
}

/// An id for each tool's schema, so that "#" in a reference still means that schema when it is part of a larger one. A
/// schema keeps its own unless another has the same.
std::vector<std::string> schema_ids(std::span<const Tool> tools) {
  std::vector<std::string> ids;
  std::map<std::string, int> uses;
  for (const Tool& tool : tools) ++uses[ids.emplace_back(parse_parameters(tool).get<std::string>("$id", ""))];
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (ids[i].empty() || ids[i][0] == '#' || uses[ids[i]] > 1) ids[i] = fmt::format("urn:tool:{}", i);
  }
  return ids;
}

void write_arguments_schema(base::JsonWriter& out, const Tool& tool, const std::string& id) {
  const Json schema = parse_parameters(tool);
  if (const auto type = schema.get("type"); type && !allows_object(*type)) {
    type->reject("a tool's parameters must be an object");
  }
  out.begin_object();
  out.field("$id", id);
  out.field("type", "object");
  for (const auto& [key, value] : schema.members()) {
    if (key != "type" && key != "$id") out.key(key).raw(value.dump());
  }
  // JSON Schema would permit invented arguments, but no function takes them.
  if (lists_all_arguments(schema)) out.field("additionalProperties", false);
  out.end_object();
}

}  // namespace

CallSyntax syntax_of(ToolFormat format) {
  switch (format) {
    case ToolFormat::hermes:
      return {.open = "<tool_call>", .close = "</tool_call>", .padding = "\n"};
    case ToolFormat::llama3:
      return {.arguments_key = "parameters"};
    case ToolFormat::mistral:
      return {.open = "[TOOL_CALLS]", .list = true};
    case ToolFormat::granite:
      return {.open = "<|tool_call|>", .list = true};
    case ToolFormat::qwen_xml:
      return {.open = "<tool_call>", .close = "</tool_call>", .notation = Notation::xml};
    case ToolFormat::lfm2:
      return {.open = "<|tool_call_start|>", .close = "<|tool_call_end|>", .list = true, .notation = Notation::python};
    case ToolFormat::gemma4:
      return {.open = "<|tool_call>", .close = "<tool_call|>", .notation = Notation::gemma, .inner = {gemma_quote}};
    case ToolFormat::mistral_args:
      return {.open = "[TOOL_CALLS]", .notation = Notation::named_json, .inner = {call_id_marker, arguments_marker}};
    default:
      return {};
  }
}

ToolFormat find_tool_format(std::string_view source) {
  const auto has = [&](std::string_view text) { return source.find(text) != std::string_view::npos; };
  if (has("<tool_call>") && has("<function=") && has("<parameter=")) return ToolFormat::qwen_xml;
  if (has("[TOOL_CALLS]") && has(arguments_marker)) return ToolFormat::mistral_args;
  // Most of LFM2's templates only declare the tools.
  if (has("List of tools: ") && has("<|im_start|>")) return ToolFormat::lfm2;
  // These have a known marker, but something else after it.
  if (has("<function=") || has("<arg_key>")) return ToolFormat::none;
  for (const ToolFormat format :
       {ToolFormat::hermes, ToolFormat::mistral, ToolFormat::granite, ToolFormat::lfm2, ToolFormat::gemma4}) {
    if (has(syntax_of(format).open)) return format;
  }
  return has("<|start_header_id|>") && has("ipython") ? ToolFormat::llama3 : ToolFormat::none;
}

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

std::string call_schema(const CallSyntax& syntax, std::span<const Tool> tools) {
  base::JsonWriter out;
  const std::vector<std::string> ids = schema_ids(tools);
  out.begin_object().key("anyOf").begin_array();
  for (std::size_t i = 0; i < tools.size(); ++i) {
    out.begin_object().field("type", "object").key("properties").begin_object();
    out.key("name").begin_object().field("const", tools[i].name).end_object();
    write_arguments_schema(out.key(syntax.arguments_key), tools[i], ids[i]);
    out.end_object().key("required").begin_array().value("name").value(syntax.arguments_key).end_array();
    out.field("additionalProperties", false).end_object();
  }
  const std::string& call = out.end_array().end_object().text();
  return syntax.list ? fmt::format(R"({{"type":"array","items":{},"minItems":1,"maxItems":1}})", call) : call;
}

std::string arguments_schema(const Tool& tool) {
  base::JsonWriter out;
  write_arguments_schema(out, tool, schema_ids({&tool, 1})[0]);
  return out.text();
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
