#include "constraint/schema/keyword_table.h"

#include <algorithm>
#include <iterator>

#include "base/ascii.h"

namespace dunnock::constraint {
namespace {

constexpr Keyword keywords[] = {
    {"type", Keyword::types},
    {"enum", Keyword::list},
    {"const", Keyword::anything},
    {"minimum", Keyword::number, "number"},
    {"maximum", Keyword::number, "number"},
    {"exclusiveMinimum", Keyword::number, "number"},
    {"exclusiveMaximum", Keyword::number, "number"},
    {"multipleOf", Keyword::number, "number"},
    {"minLength", Keyword::number, "string"},
    {"maxLength", Keyword::number, "string"},
    {"pattern", Keyword::text, "string"},
    {"format", Keyword::text, "string"},
    {"items", Keyword::schema, "array"},
    {"prefixItems", Keyword::schema_list, "array"},
    {"additionalItems", Keyword::schema, "array"},
    {"unevaluatedItems", Keyword::schema, "array"},
    {"minItems", Keyword::number, "array"},
    {"maxItems", Keyword::number, "array"},
    {"contains", Keyword::schema, "array"},
    {"minContains", Keyword::number, "array"},
    {"maxContains", Keyword::number, "array"},
    {"uniqueItems", Keyword::flag, "array"},
    {"properties", Keyword::schema_map, "object"},
    {"required", Keyword::list, "object"},
    {"additionalProperties", Keyword::schema, "object"},
    {"unevaluatedProperties", Keyword::schema, "object"},
    {"patternProperties", Keyword::schema_map, "object"},
    {"propertyNames", Keyword::schema, "object"},
    {"minProperties", Keyword::number, "object"},
    {"maxProperties", Keyword::number, "object"},
    {"dependentRequired", Keyword::schema_map, "object"},
    {"dependentSchemas", Keyword::schema_map, "object"},
    {"dependencies", Keyword::schema_map, "object"},
    {"allOf", Keyword::schema_list},
    {"anyOf", Keyword::schema_list},
    {"oneOf", Keyword::schema_list},
    {"not", Keyword::schema},
    {"if", Keyword::schema},
    {"then", Keyword::schema},
    {"else", Keyword::schema},
    {"$ref", Keyword::text},
    {"$dynamicRef", Keyword::text},
    {"$recursiveRef", Keyword::text},
};

}  // namespace

std::span<const Keyword> all_keywords() { return keywords; }

const Keyword* find_keyword(std::string_view name) {
  const auto* found = std::ranges::find(keywords, name, &Keyword::name);
  return found == std::end(keywords) ? nullptr : found;
}

bool has_any(const base::Json& schema, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(keywords, [&](std::string_view keyword) { return schema.contains(keyword); });
}

bool is_type_name(const base::Json& value) {
  constexpr std::string_view names[] = {"null", "boolean", "integer", "number", "string", "array", "object"};
  return value.is_string() && std::ranges::find(names, value.as_string()) != std::end(names);
}

std::string folded(std::string_view name) {
  std::string letters = base::lower_case(name);
  std::erase_if(letters, [](char c) { return c == '_' || c == '-' || c == '$' || c == ' ' || c == ':'; });
  return letters;
}

}  // namespace dunnock::constraint
