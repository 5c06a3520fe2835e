#include "responses/tools.h"

#include <fmt/core.h>

#include <optional>
#include <utility>
#include <vector>

#include "base/json_writer.h"
#include "translate.h"

namespace dunnock::server::responses {
namespace {

using base::Json;

constexpr std::string_view client_tools = "tools that the client runs (function, custom and namespace) are";

std::string joined_name(std::string_view space, std::string_view name) {
  return fmt::format("{}{}{}", space, space.empty() || space.ends_with("__") ? "" : "__", name);
}

Tool read_function(const Json& item) {
  check_keys(item, {"type", "name", "description", "parameters", "strict", "allowed_callers", "defer_loading",
                    "output_schema"});
  Tool tool;
  tool.strict = item.get("strict", false);
  if (const std::optional<Json> parameters = item.get("parameters")) tool.parameters = parameters->dump();
  return tool;
}

/// A regular expression is enforced. A Lark grammar is only shown to the model.
Tool read_custom(const Json& item) {
  check_keys(item, {"type", "name", "description", "format", "allowed_callers", "defer_loading"});
  base::JsonWriter text = typed("string");
  const std::optional<Json> format = item.get("format");
  if (format && one_of(format->at("type"), {"text", "grammar"}) == "grammar") {
    const std::string_view definition = format->at("definition").as_string();
    if (one_of(format->at("syntax"), {"regex", "lark"}) == "regex") {
      text.field("pattern", fmt::format("^(?:{})$", definition));
    } else {
      text.field("description", fmt::format("Text that fits this Lark grammar:\n{}", definition));
    }
  }
  Tool tool;
  tool.strict = true;
  tool.parameters = fmt::format(R"({{"type":"object","properties":{{"{0}":{1}}},"required":["{0}"]}})", custom_argument,
                                text.end_object().text());
  return tool;
}

void add_tool(const Json& item, std::string_view space, std::vector<Tool>& tools, Toolset& toolset) {
  const std::string_view type = item.at("type").as_string();
  if (type != "function" && type != "custom") refuse_type(item, client_tools);
  check_callers(item);
  Tool tool = type == "custom" ? read_custom(item) : read_function(item);
  const auto name = item.at("name").as<std::string>();
  tool.name = joined_name(space, name);
  tool.description = item.get("description", "");
  toolset.by_function[tool.name] = {name, std::string(space), type == "custom"};
  tools.push_back(std::move(tool));
}

void add_namespace(const Json& item, std::vector<Tool>& tools, Toolset& toolset) {
  constexpr std::size_t longest_name = 256;  // Each of its tools repeats it.
  check_keys(item, {"type", "name", "description", "tools"});
  const std::string_view name = item.at("name").as_string();
  if (name.size() > longest_name) item.at("name").reject(fmt::format("is longer than {} bytes", longest_name));
  const std::size_t first = tools.size();
  for (const Json& member : item.at("tools").items()) add_tool(member, name, tools, toolset);
  const std::string_view description = item.get("description", "");
  if (tools.size() > first && !description.empty()) {
    tools[first].description.insert(0, fmt::format("{}\n\n", description));
  }
}

/// Codex offers by default a search of nothing but the provider's cache of the web, and here that is empty.
bool is_offline_search(const Json& item) {
  return item.at("type").as_string() == "web_search" && !item.get("external_web_access", true);
}

std::string chosen_function(const Json& choice) {
  const std::string_view type = choice.at("type").as_string();
  if (type != "function" && type != "custom") refuse_type(choice, "functions and custom tools are");
  return typed("function").field("name", function_name(choice)).end_object().text();
}

std::string translated_choice(const Json& choice) {
  if (!choice.is_object()) return choice.dump();
  if (choice.at("type").as_string() != "allowed_tools") return chosen_function(choice);
  base::JsonWriter out = typed("allowed_tools");
  out.field("mode", choice.at("mode").as_string()).key("tools").begin_array();
  for (const Json& tool : choice.at("tools").items()) out.raw(chosen_function(tool));
  return out.end_array().end_object().text();
}

}  // namespace

std::string function_name(const Json& item) {
  return joined_name(item.get("namespace", ""), item.at("name").as_string());
}

Toolset read_tools(Fields& fields) {
  Toolset toolset;
  fields.read("tools", [&](const Json& list) {
    std::vector<Tool> tools;
    base::JsonWriter told;
    told.begin_array();
    for (const Json& item : list.items()) {
      if (is_offline_search(item)) continue;
      told.raw(item.dump());
      if (item.at("type").as_string() == "namespace") {
        add_namespace(item, tools, toolset);
      } else {
        add_tool(item, "", tools, toolset);
      }
    }
    toolset.json = told.end_array().text();
    set_tools(fields, tools);
  });
  fields.read("tool_choice",
              [&](const Json& choice) { fields.set_option("tool_choice", "tool_choice", translated_choice(choice)); });
  return toolset;
}

}  // namespace dunnock::server::responses
