#include "chat/call_schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/json_writer.h"
#include "chat/messages.h"

namespace dunnock::chat {
namespace {

using base::Json;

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

}  // namespace dunnock::chat
