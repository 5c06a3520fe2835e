#include "chat/argument_kinds.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace dunnock::chat {
namespace {

using base::Json;

Kinds kinds_named(const Json& type) {
  constexpr std::pair<std::string_view, Kinds> names[] = {
      {"null", kinds::null},     {"boolean", kinds::boolean}, {"integer", kinds::integer}, {"number", kinds::number},
      {"string", kinds::string}, {"array", kinds::array},     {"object", kinds::object}};
  for (const auto& [name, named] : names) {
    if (type.is_string() && type.as_string() == name) return named;
  }
  return kinds::all;
}

/// The union over the items of the list `keyword`, or all kinds without one.
template <class Function>
Kinds any_item(const Json& schema, std::string_view keyword, const Function& kinds_of) {
  const auto list = schema.find(keyword);
  if (!list || !list->is_array()) return kinds::all;
  Kinds found = 0;
  for (const Json& item : list->items()) found |= kinds_of(item);
  return found;
}

Kinds own_kinds(const Json& schema) {
  Kinds found = any_item(schema, "type", kinds_named) & any_item(schema, "enum", kind_of);
  if (const auto type = schema.find("type")) found &= kinds_named(*type);
  if (const auto constant = schema.find("const")) found &= kind_of(*constant);
  return found;
}

class Search {
 public:
  explicit Search(Json root) : root_(std::move(root)) {}

  /// The kinds of the value that `schema` describes, or of its member `name`.
  Kinds within(const Json& schema, std::optional<std::string_view> name) {
    if (schema.is_bool() && !schema.as_bool()) return 0;
    if (!schema.is_object() || visits_left_ == 0) return kinds::all;
    --visits_left_;
    const auto visit = [&](const Json& part) { return within(part, name); };
    if (const auto reference = schema.find("$ref")) {
      const Kinds of_target = visit(resolve(*reference));
      // Older drafts ignore the keywords beside a reference.
      if (of_target != kinds::all) return of_target;
    }
    Kinds found = name ? member_kinds(schema, *name) : own_kinds(schema);
    found &= any_item(schema, "anyOf", visit);
    found &= any_item(schema, "oneOf", visit);
    if (const auto parts = schema.find("allOf"); parts && parts->is_array()) {
      for (const Json& part : parts->items()) found &= visit(part);
    }
    return found;
  }

 private:
  Kinds member_kinds(const Json& schema, std::string_view name) {
    const auto properties = schema.find("properties");
    auto member = properties && properties->is_object() ? properties->find(name) : std::nullopt;
    if (!member && !schema.contains("patternProperties")) member = schema.find("additionalProperties");
    return member ? within(*member, {}) : kinds::all;
  }

  /// Null unless the reference is a plain path of keys from the root.
  Json resolve(const Json& reference) const {
    if (!reference.is_string() || !reference.as_string().starts_with("#/")) return {};
    Json place = root_;
    for (std::string_view path = reference.as_string().substr(1); !path.empty();) {
      const std::size_t end = std::min(path.find('/', 1), path.size());
      place = place.is_object() ? place.find(path.substr(1, end - 1)).value_or(Json()) : Json();
      path.remove_prefix(end);
    }
    return place;
  }

  Json root_;
  int visits_left_ = 500;  ///< References may form a cycle.
};

}  // namespace

Kinds kind_of(const Json& value) {
  if (value.is_number()) return std::trunc(value.as_double()) == value.as_double() ? kinds::integer : kinds::fraction;
  if (value.is_string()) return kinds::string;
  if (value.is_bool()) return kinds::boolean;
  if (value.is_null()) return kinds::null;
  return value.is_array() ? kinds::array : kinds::object;
}

Kinds argument_kinds(const Json& parameters, std::string_view name) {
  return Search(parameters).within(parameters, name);
}

}  // namespace dunnock::chat
