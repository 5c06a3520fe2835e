#include "constraint/schema/tidier.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include "constraint/schema/scalars.h"

namespace dunnock::constraint {
namespace {

/// How many levels of members a search for a value looks through.
constexpr int search_depth = 8;

}  // namespace

void Tidier::tidy(Shape& shape) {
  if (auto* object = std::get_if<ObjectShape>(&shape)) close(*object);
  if (auto* number = std::get_if<NumberShape>(&shape)) shorten(*number);
}

void Tidier::close(ObjectShape& object) {
  if (object.speaks_of_others || !object.rules.empty() || !object.witnesses.empty()) return;
  // A name that is only forbidden, by a negation, does not tell what the object is meant to hold.
  const auto is_named = [](const ObjectShape::Property& own) { return own.listed || own.term != no_value; };
  if (object.mentioned.empty() && std::ranges::none_of(object.properties, is_named)) return;
  std::vector<ObjectShape::Property> properties = object.properties;
  std::unordered_set<std::string_view> names;
  for (const ObjectShape::Property& property : properties) names.insert(property.name);
  for (const std::string_view name : object.mentioned) {
    if (names.insert(name).second) properties.push_back({name});
  }
  auto members = static_cast<std::size_t>(std::ranges::count(properties, true, &ObjectShape::Property::required));
  for (const ObjectShape::Property& property : properties) {
    if (members < object.min && !property.required && surely_has_value(property.term, search_depth)) ++members;
  }
  if (members < object.min) return;
  object.properties = std::move(properties);
  object.rules.push_back({Language(), no_value});
}

void Tidier::shorten(NumberShape& number) {
  number.tidy = true;
  if (number.storage.bits == 0 || number.values || number.step_keyword) return;
  const std::uint64_t most = UINT64_MAX >> (64 - number.storage.bits);
  const Decimal high = Decimal::parse(std::to_string(most));
  const Decimal low = number.storage.is_signed ? -Decimal::parse(std::to_string(most + 1)) : Decimal();
  NumberShape stored = number;
  if (!stored.low || stored.low->value < low) stored.low = NumberShape::Bound{low};
  if (!stored.high || stored.high->value > high) stored.high = NumberShape::Bound{high};
  if (scalar_lexeme(pool_, stored) != no_text) number = std::move(stored);
}

bool Tidier::surely_has_value(Term term, int depth) {
  if (term == any_value) return true;
  if (term == no_value || depth == 0) return false;
  // A term that is met again on the way counts as having none.
  const auto [entry, is_new] = has_value_.try_emplace(term, false);
  bool& found = entry->second;
  if (!is_new) return found;
  return found = std::ranges::any_of(normalizer_.shapes_of(term).list,
                                     [&](const Shape& shape) { return surely_has_value(shape, depth - 1); });
}

bool Tidier::surely_has_value(const Shape& shape, int depth) {
  if (const auto* array = std::get_if<ArrayShape>(&shape)) {
    if (array->min > array->max || !array->contains.empty() || (array->unique && array->min > 1)) return false;
    for (std::size_t i = 0; i < array->min && i <= array->prefix.size(); ++i) {
      if (!surely_has_value(array->item(i), depth)) return false;
    }
    return true;
  }
  if (const auto* object = std::get_if<ObjectShape>(&shape)) {
    std::uint32_t members = 0;
    for (const ObjectShape::Property& property : object->properties) {
      if (property.required && !surely_has_value(property.term, depth)) return false;
      members += property.required ? 1 : 0;
    }
    return object->witnesses.empty() && members >= object->min && members <= object->max;
  }
  return scalar_lexeme(pool_, shape) != no_text;
}

}  // namespace dunnock::constraint
