#include "constraint/schema/keywords.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "constraint/regex/pattern.h"
#include "constraint/schema/formats.h"
#include "constraint/schema/keyword_table.h"
#include "constraint/schema/scalars.h"

namespace dunnock::constraint {
namespace {

using base::Json;

constexpr int max_digits = 400;
constexpr std::size_t listed_value_steps = 4;

Decimal number_at(const Json& place) {
  if (!place.is_number()) place.reject("expected a number");
  Decimal number = Decimal::parse(place.dump());
  if (number.point > max_digits || number.places() > max_digits) {
    place.reject(fmt::format("a number may reach only {} digits from the point", max_digits), ErrorKind::unsupported);
  }
  return number;
}

std::uint32_t count_in(const Json& schema, std::string_view keyword, std::uint32_t fallback) {
  const auto place = schema.find(keyword);
  if (!place) return fallback;
  const Decimal count = number_at(*place);
  if (count.negative || count.places() > 0) place->reject("expected a whole number that is not negative");
  return static_cast<std::uint32_t>(std::min<double>(place->as_double(), max_count));
}

void add_type(Shapes& shapes, const Json& place) {
  static const std::map<std::string_view, std::vector<Shape>> types = {
      {"null", {NullShape()}},
      {"boolean", {BooleanShape{false}, BooleanShape{true}}},
      {"integer", {NumberShape{.multiple_of = {Decimal::parse("1")}}}},
      {"number", {NumberShape()}},
      {"string", {StringShape()}},
      {"array", {ArrayShape()}},
      {"object", {ObjectShape()}}};
  const auto type = types.find(place.as_string());
  if (type == types.end()) place.reject(fmt::format("there is no type \"{}\"", base::printable(place.as_string())));
  shapes.list.insert(shapes.list.end(), type->second.begin(), type->second.end());
}

Shapes shapes_of_type(const Json& schema, Budget& budget) {
  const auto type = schema.find("type");
  if (!type) return all_shapes();
  Shapes shapes;
  if (!type->is_array()) {
    add_type(shapes, *type);
    return shapes;
  }
  budget.spend(kept_shape_steps * type->size());
  for (const Json& name : type->items()) add_type(shapes, name);
  return shapes;
}

/// Draft 4 has a flag where later drafts have a second bound.
std::optional<NumberShape::Bound> bound_in(const Json& schema, std::string_view inclusive_keyword,
                                           std::string_view exclusive_keyword, bool is_low) {
  const auto inclusive = schema.find(inclusive_keyword);
  const auto exclusive = schema.find(exclusive_keyword);
  std::optional<NumberShape::Bound> bound;
  if (inclusive) bound = {number_at(*inclusive), exclusive && exclusive->is_bool() && exclusive->as_bool()};
  if (exclusive && !exclusive->is_bool()) {
    const Decimal value = number_at(*exclusive);
    if (!bound || (is_low ? value >= bound->value : value <= bound->value)) bound = {value, true};
  }
  return bound;
}

NumberShape number_shape(const Json& schema) {
  NumberShape shape = {bound_in(schema, "minimum", "exclusiveMinimum", true),
                       bound_in(schema, "maximum", "exclusiveMaximum", false)};
  if (const auto place = schema.find("multipleOf")) {
    const Decimal step = number_at(*place);
    if (step.negative || step.is_zero()) place->reject("expected a number above 0");
    if (std::max(static_cast<int>(step.digits.size()), step.point) > max_modulus_digits) {
      place->reject(fmt::format("multipleOf may have at most {} digits", max_modulus_digits), ErrorKind::unsupported);
    }
    shape.multiple_of.push_back(step);
    shape.step_keyword = place;
  }
  if (const auto format = schema.find("format"); format && format->is_string()) {
    shape.storage = storage_of(format->as_string());
  }
  return shape;
}

/// The keyword for the members or items that no other keyword speaks of. An `unevaluated` one is that too, unless other
/// schemas apply to the same value.
std::optional<Json> keyword_for_rest(const Json& schema, std::string_view plain, std::string_view unevaluated,
                                     std::initializer_list<std::string_view> own_conflicts) {
  if (auto place = schema.find(plain)) return place;
  auto place = schema.find(unevaluated);
  if (!place || (place->is_bool() && place->as_bool())) return {};
  const auto refuse_beside = [&](std::initializer_list<std::string_view> keywords) {
    for (const std::string_view other : keywords) {
      if (!schema.contains(other)) continue;
      place->reject(fmt::format("{} cannot be enforced beside {}", unevaluated, other), ErrorKind::unsupported);
    }
  };
  refuse_beside({"$ref", "allOf", "anyOf", "oneOf", "if"});
  refuse_beside(own_conflicts);
  return place;
}

bool is_true(const Json& schema, std::string_view keyword) {
  const auto flag = schema.is_object() ? schema.find(keyword) : std::nullopt;
  return flag && flag->is_bool() && flag->as_bool();
}

template <class T>
ValueList<T> value_list(std::vector<T> values) {
  sort_unique(values);
  return std::make_shared<const std::vector<T>>(std::move(values));
}

template <class Wanted>
bool has_type(const Shapes& shapes) {
  return std::any_of(shapes.list.begin(), shapes.list.end(),
                     [](const Shape& shape) { return std::holds_alternative<Wanted>(shape); });
}

}  // namespace

Shapes KeywordReader::read(const Json& schema) {
  Shapes shapes = shapes_of_type(schema, pool_.budget());
  // OpenAPI's schemas name no draft.
  if (!document_.names_draft() && is_true(schema, "nullable") && !has_type<NullShape>(shapes)) {
    shapes.list.emplace_back(NullShape());
  }
  if (has_type<NumberShape>(shapes)) algebra_.restrict(shapes, number_shape(schema));
  if (has_type<StringShape>(shapes)) restrict_strings(shapes, schema);
  if (has_type<ArrayShape>(shapes)) algebra_.restrict(shapes, array_shape(schema));
  if (has_type<ObjectShape>(shapes)) algebra_.restrict(shapes, object_shape(schema, shapes.inexact));
  if (const auto value = schema.find("const")) shapes = algebra_.intersect(constants({*value}), shapes);
  if (const auto list = schema.find("enum")) {
    std::vector<Json> values;
    for (const Json& value : list->items()) {
      pool_.budget().spend(value.is_string() || value.is_number() ? listed_value_steps : kept_shape_steps);
      values.push_back(value);
    }
    shapes = algebra_.intersect(constants(values), shapes);
  }
  return shapes;
}

Language KeywordReader::pattern(std::string_view text, const Json& place) {
  if (const auto known = patterns_.find(text); known != patterns_.end()) return known->second;
  try {
    return patterns_[text] = {partial_match(pool_, text, Reading::narrow), partial_match(pool_, text, Reading::wide)};
  } catch (const Error& error) {
    place.reject(error.what(), error.kind());
  }
}

void KeywordReader::restrict_strings(Shapes& shapes, const Json& schema) {
  StringShape shape = {.min = count_in(schema, "minLength", 0), .max = count_in(schema, "maxLength", unbounded)};
  if (const auto place = schema.find("pattern")) shape.language = pattern(place->as_string(), *place);
  algebra_.restrict(shapes, shape);
  if (const auto place = schema.find("format")) restrict_to_format(shapes, schema, *place);
  if (const auto place = schema.find("contentEncoding"); place && place->is_string() && document_.is_tidy()) {
    restrict_to_format(shapes, schema, *place);
  }
}

void KeywordReader::restrict_to_format(Shapes& shapes, const Json& schema, const Json& place) {
  const std::string_view name = place.as_string();
  const auto restrict_by = [&](auto& known, auto shape_of) {
    const auto [format, is_new] = known.try_emplace(name);
    if (is_new) format->second = shape_of(pool_, name);
    if (format->second) algebra_.restrict(shapes, *format->second);
    return format->second.has_value();
  };
  if (restrict_by(formats_, format_shape) || !document_.is_tidy()) return;
  // Beside these, a format only names what they spell out.
  if (has_any(schema, {"pattern", "enum", "const"}) || restrict_by(customary_formats_, customary_format_shape)) return;
  // Editors of forms use the keyword for the layout of arrays and objects.
  if (has_any(schema, {"properties", "items", "$ref"})) return;
  place.reject(fmt::format(R"("{}" is unknown and cannot be enforced; give a pattern beside it, or leave it out)",
                           base::printable(name)),
               ErrorKind::unsupported);
}

ArrayShape KeywordReader::array_shape(const Json& schema) {
  ArrayShape shape = {.min = count_in(schema, "minItems", 0), .max = count_in(schema, "maxItems", unbounded)};
  // Before draft 2020-12, prefixItems and items were called items and additionalItems.
  const auto items = schema.find("items");
  const bool old_tuple = items && items->is_array();
  if (old_tuple && schema.contains("prefixItems")) items->reject("beside prefixItems, items must be one schema");
  if (const auto prefix = old_tuple ? items : schema.find("prefixItems")) {
    for (const Json& item : prefix->items()) shape.prefix.push_back(terms_.schema(item));
  }
  const auto rest = keyword_for_rest(schema, old_tuple ? "additionalItems" : "items", "unevaluatedItems", {"contains"});
  if (rest) shape.rest = terms_.schema(*rest);
  if (const auto contains = schema.find("contains")) {
    shape.contains.push_back(
        {terms_.schema(*contains), 0, count_in(schema, "minContains", 1), count_in(schema, "maxContains", unbounded)});
  }
  if (const auto unique = schema.find("uniqueItems"); unique && unique->as_bool()) shape.unique = unique;
  return shape;
}

Language KeywordReader::allowed_names(const Json& schema, bool& inexact) {
  const Shapes& shapes = shapes_of_(terms_.schema(schema));
  inexact |= shapes.inexact;
  Language names = {no_text, no_text};
  for (const Shape& shape : shapes.list) {
    if (const auto* string = std::get_if<StringShape>(&shape)) names = unite(pool_, names, language_of(pool_, *string));
  }
  return names;
}

ObjectShape KeywordReader::object_shape(const Json& schema, bool& inexact) {
  ObjectShape shape = {.min = count_in(schema, "minProperties", 0),
                       .max = count_in(schema, "maxProperties", unbounded),
                       .min_keyword = schema.find("minProperties")};
  shape.speaks_of_others =
      has_any(schema, {"additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"});
  Language patterned = {no_text, no_text};
  if (const auto patterns = schema.find("patternProperties")) {
    for (const auto& [text, value] : patterns->members()) {
      shape.rules.push_back({pattern(text, value), terms_.schema(value)});
      patterned = unite(pool_, patterned, shape.rules.back().names);
    }
  }
  if (const auto names = schema.find("propertyNames")) {
    shape.rules.push_back({complement(pool_, allowed_names(*names, inexact)), no_value});
  }
  std::unordered_map<std::string_view, std::size_t> places;
  if (const auto properties = schema.find("properties")) {
    for (const auto& [name, value] : properties->members()) {
      places.emplace(name, shape.properties.size());
      const Term term = terms_.both(terms_.schema(value), algebra_.rule_term(shape, name, inexact));
      // Draft 3 has `required` as a flag in the property's own schema, and people still write that.
      shape.properties.push_back({.name = name, .term = term, .required = is_true(value, "required"), .listed = true});
    }
  }
  const auto rest =
      keyword_for_rest(schema, "additionalProperties", "unevaluatedProperties", {"dependentSchemas", "dependencies"});
  if (rest) shape.rules.push_back({complement(pool_, patterned), terms_.schema(*rest)});
  std::erase_if(shape.rules, [](const auto& rule) { return rule.term == any_value || rule.names.maybe == no_text; });
  if (const auto required = schema.find("required"); required && !required->is_bool()) {
    for (const Json& item : required->items()) {
      const std::string_view name = item.as_string();
      const auto [place, is_new] = places.try_emplace(name, shape.properties.size());
      if (is_new) shape.properties.push_back({name, algebra_.rule_term(shape, name, inexact)});
      shape.properties[place->second].required = true;
    }
  }
  return shape;
}

Shape KeywordReader::container_constant(const Json& value) {
  if (value.is_array()) {
    const auto length = static_cast<std::uint32_t>(value.size());
    ArrayShape array = {.min = length, .max = length};
    for (const Json& item : value.items()) array.prefix.push_back(terms_.constant(item));
    return array;
  }
  ObjectShape object = {.rules = {{Language(), no_value}}};
  for (const auto& [name, member] : value.members())
    object.properties.push_back({name, terms_.constant(member), true, true});
  return object;
}

Shapes KeywordReader::constants(const std::vector<Json>& values) {
  Shapes shapes;
  std::vector<Decimal> numbers;
  std::vector<std::string_view> strings;
  for (const Json& value : values) {
    if (value.is_null()) {
      shapes.list.emplace_back(NullShape());
    } else if (value.is_bool()) {
      shapes.list.emplace_back(BooleanShape{value.as_bool()});
    } else if (value.is_number()) {
      numbers.push_back(number_at(value));
    } else if (value.is_string()) {
      strings.push_back(value.as_string());
    } else {
      shapes.list.push_back(container_constant(value));
    }
  }
  if (!numbers.empty()) shapes.list.emplace_back(NumberShape{.values = value_list(std::move(numbers))});
  if (!strings.empty()) shapes.list.emplace_back(StringShape{.values = value_list(std::move(strings))});
  return shapes;
}

}  // namespace dunnock::constraint
