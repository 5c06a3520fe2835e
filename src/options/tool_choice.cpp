#include <algorithm>
#include <set>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "base/utf8.h"
#include "options/table.h"

namespace dunnock::options {
namespace {

using base::Json;

[[noreturn]] void refuse(const Json& choice) {
  fail(ErrorKind::invalid_argument, "must be auto, none, required, a declared tool or allowed tools, not {}",
       base::printable(choice.dump(), 60));
}

/// The string under `key`. Empty if there is none.
std::string_view string_at(const Json& object, std::string_view key) {
  const auto value = object.is_object() ? object.get(key) : std::nullopt;
  return value && value->is_string() ? value->as_string() : std::string_view();
}

/// Takes a name, `{"name": ...}`, or that inside `{"type": "function", "function": ...}`.
std::string_view declared_name(const Json& tool, const ChatOptions& chat, const std::string& tools_label) {
  const std::string_view type = string_at(tool, "type");
  const Json function = tool.is_object() ? tool.get("function").value_or(tool) : tool;
  const std::string_view name = tool.is_string() ? tool.as_string() : string_at(function, "name");
  if (name.empty() || !(type.empty() || type == "function")) refuse(tool);
  if (std::ranges::find(chat.tools, name, &Tool::name) == chat.tools.end()) {
    if (tool.is_string() && !chat.tools.empty()) refuse(tool);
    fail(ErrorKind::invalid_argument, "names '{}', which is not declared in {}", base::printable(name), tools_label);
  }
  return name;
}

/// Leaves only the tools that are listed, and returns the mode.
std::string_view read_allowed_tools(const Json& choice, ChatOptions& chat, const std::string& tools_label) {
  const Json allowed = choice.get("allowed_tools").value_or(choice);
  const std::string_view mode = string_at(allowed, "mode");
  if (mode != "auto" && mode != "required") fail(ErrorKind::invalid_argument, "must have the mode auto or required");
  const Json listed = allowed.get("tools").value_or(Json());
  if (!listed.is_array()) fail(ErrorKind::invalid_argument, "must list the tools that it allows");
  std::set<std::string_view> names;
  for (const Json& tool : listed.items()) names.insert(declared_name(tool, chat, tools_label));
  std::erase_if(chat.tools, [&](const Tool& tool) { return !names.contains(tool.name); });
  return mode;
}

}  // namespace

void read_tool_choice(const Json& choice, ChatOptions& chat, const std::string& tools_label) {
  std::string_view word = choice.is_string() ? choice.as_string() : std::string_view();
  if (string_at(choice, "type") == "allowed_tools") word = read_allowed_tools(choice, chat, tools_label);
  if (word == "auto") return;
  chat.tool_choice = word == "none" ? ToolChoice::none : ToolChoice::required;
  if (word == "none") return;
  if (word != "required") chat.required_tool = declared_name(choice, chat, tools_label);
  if (chat.tools.empty()) fail(ErrorKind::invalid_argument, "needs a call, but no tool is declared in {}", tools_label);
}

}  // namespace dunnock::options
