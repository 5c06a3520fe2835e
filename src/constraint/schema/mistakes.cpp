#include "constraint/schema/mistakes.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/spelling.h"
#include "base/utf8.h"
#include "constraint/schema/document.h"
#include "constraint/schema/keyword_table.h"

namespace dunnock::constraint {
namespace {

using base::Json;

constexpr std::size_t spelling_steps = 32;
constexpr std::string_view how_to_keep = "or start its name with x- if it is only a note";

/// Where the APIs of models keep a schema, or the next wrapper around one.
constexpr std::string_view wrapped_in[] = {"response_format", "json_schema",  "schema",     "function",
                                           "parameters",      "input_schema", "inputSchema"};
constexpr std::string_view wrapper_types[] = {"json_schema", "json_object", "function"};

constexpr std::string_view annotations[] = {"title",
                                            "description",
                                            "default",
                                            "examples",
                                            "example",
                                            "deprecated",
                                            "readOnly",
                                            "writeOnly",
                                            "nullable",
                                            "$schema",
                                            "$id",
                                            "$anchor",
                                            "$comment",
                                            "$vocabulary",
                                            "$defs",
                                            "$dynamicAnchor",
                                            "$recursiveAnchor",
                                            "definitions",
                                            "comment",
                                            "contentEncoding",
                                            "contentMediaType",
                                            "contentSchema"};

/// These restrict values in drafts before 4, or in the extensions of validators.
constexpr std::string_view foreign_keywords[] = {"extends",
                                                 "disallow",
                                                 "divisibleBy",
                                                 "maxDecimal",
                                                 "requires",
                                                 "formatMinimum",
                                                 "formatMaximum",
                                                 "formatExclusiveMinimum",
                                                 "formatExclusiveMaximum",
                                                 "exclusiveRange",
                                                 "patternRequired",
                                                 "allRequired",
                                                 "uniqueItemProperties",
                                                 "propertyDependencies",
                                                 "prohibited"};

/// Folded names from other schema languages, and from keywords for other types, with the keyword that does their job.
constexpr std::pair<std::string_view, std::string_view> synonyms[] = {
    {"min", "minimum"},         {"min", "minLength"},      {"min", "minItems"},        {"max", "maximum"},
    {"max", "maxLength"},       {"max", "maxItems"},       {"minvalue", "minimum"},    {"maxvalue", "maximum"},
    {"ge", "minimum"},          {"le", "maximum"},         {"gt", "exclusiveMinimum"}, {"lt", "exclusiveMaximum"},
    {"minlen", "minLength"},    {"maxlen", "maxLength"},   {"length", "maxLength"},    {"length", "maxItems"},
    {"minlength", "minItems"},  {"maxlength", "maxItems"}, {"minitems", "minLength"},  {"maxitems", "maxLength"},
    {"regex", "pattern"},       {"regexp", "pattern"},     {"choices", "enum"},        {"options", "enum"},
    {"values", "enum"},         {"allowedvalues", "enum"}, {"constant", "const"},      {"unique", "uniqueItems"},
    {"property", "properties"}, {"props", "properties"},   {"fields", "properties"},   {"properties", "items"}};

/// A leading underscore is the usual way to switch a keyword off.
bool is_note(std::string_view key, const Json& value) {
  return key.starts_with("x-") || key.starts_with('_') || is_one_of(key, annotations) ||
         (key == "id" && value.is_string());
}

/// Short keywords are close to many ordinary words, and any value would do for `const`.
std::size_t likely_typos(const Keyword& keyword) {
  if (keyword.name == "type" || keyword.name == "enum") return 1;
  if (keyword.name.size() < 5 || keyword.operand == Keyword::anything) return 0;
  return keyword.name.size() < 10 ? 1 : 2;
}

bool could_be_operand(const Json& value, const Keyword& keyword) {
  const bool is_list = value.is_array() && value.size() > 0;
  switch (keyword.operand) {
    case Keyword::anything:
      return true;
    case Keyword::types:
      return is_type_name(is_list ? value.at(0) : value);
    case Keyword::list:
      return is_list && !value.at(0).is_object();
    case Keyword::number:
      return value.is_number() && (keyword.type == "number" || value.as_double() > 0);
    case Keyword::text:
      return value.is_string();
    case Keyword::flag:
      return value.is_bool() && value.as_bool();
    case Keyword::schema:
      return value.is_object() ? value.size() > 0 : value.is_bool() && !value.as_bool();
    case Keyword::schema_list:
      return is_list && value.at(0).is_object();
    case Keyword::schema_map:
      return value.is_object() && value.size() > 0;
  }
  return false;
}

/// Whether the `type` of `schema` leaves any value for the keyword to restrict.
bool applies(const Keyword& keyword, const Json& schema) {
  const auto type = schema.find("type");
  if (!type || keyword.type.empty()) return true;
  const auto is_its_type = [&](const Json& name) {
    return name.is_string() && (name.as_string() == "integer" ? "number" : name.as_string()) == keyword.type;
  };
  if (!type->is_array()) return is_its_type(*type);
  // A longer list repeats a name.
  for (std::size_t i = 0; i < std::min<std::size_t>(type->size(), 16); ++i) {
    if (is_its_type(type->at(i))) return true;
  }
  return false;
}

/// The keyword that a member of `schema` stands in for.
const Keyword* meant_by(const Json& schema, std::string_view key, const Json& value) {
  const auto is_missing = [&](const Keyword& keyword) {
    return !schema.contains(keyword.name) && could_be_operand(value, keyword) && applies(keyword, schema);
  };
  const std::string name = folded(key);
  for (std::size_t edits = 0; edits <= 2 && find_keyword(key) == nullptr; ++edits) {
    for (const Keyword& keyword : all_keywords()) {
      if (edits > likely_typos(keyword) || !base::is_near(name, folded(keyword.name), edits)) continue;
      if (is_missing(keyword)) return &keyword;
    }
  }
  for (const auto& [synonym, keyword] : synonyms) {
    if (name == synonym && is_missing(*find_keyword(keyword))) return find_keyword(keyword);
  }
  return nullptr;
}

bool looks_like_schema(const Json& value) {
  if (!value.is_object()) return is_type_name(value);
  const auto type = value.find("type");
  return type ? is_type_name(*type) : has_any(value, {"properties", "enum", "const", "$ref", "anyOf", "oneOf"});
}

/// Whether `schema` allows arrays or objects, and says nothing of what they hold.
bool leaves_content_open(const Json& schema) {
  return (applies(*find_keyword("properties"), schema) || applies(*find_keyword("items"), schema)) &&
         !has_any(schema, {"properties", "patternProperties", "additionalProperties", "items", "prefixItems", "enum",
                           "const", "$ref", "allOf", "anyOf", "oneOf"});
}

bool is_wrapper_type(const Json& type) { return type.is_string() && is_one_of(type.as_string(), wrapper_types); }

bool has_keyword(const Json& object) {
  return std::ranges::any_of(all_keywords(), [&](const Keyword& keyword) {
    const auto value = object.find(keyword.name);
    if (!value) return false;
    return keyword.name == "type" ? !is_wrapper_type(*value) : !(keyword.name == "required" && value->is_bool());
  });
}

std::optional<Json> content_of(const Json& wrapper) {
  if (!wrapper.is_object() || has_keyword(wrapper) || wrapper.contains("$schema")) return {};
  if (const auto name = wrapper.get("name"); name && !name->is_string()) return {};
  for (const std::string_view key : wrapped_in) {
    auto content = wrapper.find(key);
    if (content && (content->is_object() || (key == "schema" && content->is_bool()))) return content;
  }
  return {};
}

}  // namespace

Json unwrapped(Json document) {
  bool is_wrapped = false;
  while (auto content = content_of(document)) {
    document = *std::move(content);
    is_wrapped = true;
  }
  if (!document.is_object() || has_keyword(document)) return document;
  if (const auto type = document.find("type"); type && type->as_string() == "json_object") {
    document.reject(R"(this is a response format, not a schema; {"type": "object"} allows any object)");
  }
  if (has_any(document, {"type", "strict"}) || (is_wrapped && document.contains("name"))) {
    document.reject(
        R"(this is a response format or a function's definition with no object as its "schema" or "parameters")");
  }
  return document;
}

void check_is_schema(const Json& root) {
  if (!root.is_object() || has_keyword(root)) return;
  Budget budget(compile_steps);
  check_members(root, budget);
  for (const auto& [key, value] : root.members()) {
    if (is_note(key, value)) continue;
    root.reject(fmt::format(R"(this looks like an example, not a schema: "{}" is no keyword, so any JSON would pass; )"
                            R"(describe it with "type" and "properties")",
                            base::printable(key)));
  }
  if (has_any(root, {"$defs", "definitions"})) {
    root.reject(R"(this has only definitions, so any JSON would pass; pick one with "$ref")");
  }
}

void check_members(const Json& schema, Budget& budget) {
  for (const auto& [key, value] : schema.members()) {
    const Keyword* own = find_keyword(key);
    if (own != nullptr ? applies(*own, schema) : is_note(key, value)) continue;
    budget.spend(spelling_steps + key.size());
    if (const Keyword* meant = meant_by(schema, key, value)) {
      value.reject(fmt::format("this {}; write {}, {}", own != nullptr ? "is for another type" : "is no keyword",
                               meant->name, how_to_keep));
    }
    if (is_one_of(key, foreign_keywords)) {
      value.reject(fmt::format("{} is no keyword of drafts 4 to 2020-12; say it with those, {}", key, how_to_keep),
                   ErrorKind::unsupported);
    }
    if (own == nullptr && looks_like_schema(value) && leaves_content_open(schema)) {
      value.reject(fmt::format(R"(this is no keyword; put its schema under "properties" or "items", {})", how_to_keep));
    }
  }
}

}  // namespace dunnock::constraint
