#include "constraint/schema/algebra.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <utility>

#include "constraint/schema/negation.h"
#include "constraint/schema/scalars.h"

namespace dunnock::constraint {
namespace {

/// The parser follows every array and object shape of a union side by side.
constexpr std::size_t max_containers = 1024;
/// The most pieces that a subtraction cuts containers into before it rounds.
constexpr std::size_t max_pieces = 64;
constexpr std::size_t shape_steps = 8;

bool is_container(const Shape& shape) {
  return std::holds_alternative<ArrayShape>(shape) || std::holds_alternative<ObjectShape>(shape);
}

/// What it costs to copy and compare the lists and texts of a shape.
std::size_t list_steps(const Shape& shape) {
  if (const auto* number = std::get_if<NumberShape>(&shape)) {
    const auto steps = [](const auto& bound) { return bound ? comparing_steps(bound->value) : 0; };
    return 4 * (number->multiple_of.size() + number->not_multiple_of.size()) + steps(number->low) + steps(number->high);
  }
  if (const auto* array = std::get_if<ArrayShape>(&shape)) return array->prefix.size() + 2 * array->contains.size();
  const auto* object = std::get_if<ObjectShape>(&shape);
  if (object == nullptr) return 0;
  std::size_t steps = 2 * (object->rules.size() + object->witnesses.size() + object->mentioned.size());
  for (const ObjectShape::Property& property : object->properties) steps += 1 + comparing_steps(property.name);
  return steps;
}

bool may_overlap(const Shape& a, const Shape& b) {
  const auto* boolean = std::get_if<BooleanShape>(&a);
  return a.index() == b.index() && (boolean == nullptr || boolean->value == std::get<BooleanShape>(b).value);
}

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

template <class T>
ValueList<T> common_values(const ValueList<T>& a, const ValueList<T>& b, Budget& budget) {
  if (!a || !b) return a ? a : b;
  const auto& [few, many] = a->size() < b->size() ? std::pair(a, b) : std::pair(b, a);
  auto common = std::make_shared<std::vector<T>>();
  for (const T& value : *few) {
    budget.spend(2 * comparing_steps(value));
    if (std::binary_search(many->begin(), many->end(), value)) common->push_back(value);
  }
  return common;
}

NumberShape meet_numbers(NumberShape a, const NumberShape& b, Budget& budget) {
  const auto tighten = [](auto& bound, const auto& other, bool is_low) {
    if (!other) return;
    const bool tighter =
        !bound || (bound->value == other->value ? other->exclusive : (other->value > bound->value) == is_low);
    if (tighter) bound = other;
  };
  tighten(a.low, b.low, true);
  tighten(a.high, b.high, false);
  append(a.multiple_of, b.multiple_of);
  append(a.not_multiple_of, b.not_multiple_of);
  sort_unique(a.multiple_of);
  sort_unique(a.not_multiple_of);
  if (!a.step_keyword) a.step_keyword = b.step_keyword;
  if (a.storage.bits == 0 || (b.storage.bits != 0 && b.storage.bits < a.storage.bits)) a.storage.bits = b.storage.bits;
  a.storage.is_signed &= b.storage.is_signed;
  a.values = common_values(a.values, b.values, budget);
  return a;
}

struct EmptinessProver {
  RegexPool& pool;
  TermPool& terms;
  const ShapeAlgebra::EmptinessTest& is_empty_term;

  bool operator()(const NullShape&) const { return false; }
  bool operator()(const BooleanShape&) const { return false; }

  bool operator()(const NumberShape& number) const {
    if (number.values)
      return std::ranges::none_of(*number.values, [&](const Decimal& value) { return admits(pool, number, value); });
    const auto& low = number.low;
    const auto& high = number.high;
    if (low && high && (low->exclusive || high->exclusive ? low->value >= high->value : low->value > high->value)) {
      return true;
    }
    return std::ranges::any_of(number.multiple_of, [&](const Decimal& step) {
      return std::binary_search(number.not_multiple_of.begin(), number.not_multiple_of.end(), step);
    });
  }

  bool operator()(const StringShape& string) const {
    if (!string.values) return pool.trim(string.language.maybe, string.min, string.max) == no_text;
    return std::ranges::none_of(*string.values,
                                [&](std::string_view value) { return admits(pool, string, value, false); });
  }

  bool operator()(const ArrayShape& array) const {
    if (array.min > array.max) return true;
    for (std::size_t i = 0; i < array.min && i <= array.prefix.size(); ++i) {
      if (is_empty_term(array.item(i))) return true;
    }
    return std::ranges::any_of(array.contains, [&](const ArrayShape::Contains& contains) {
      if (contains.min == 0) return false;
      if (contains.min > contains.max || std::uint64_t{contains.from} + contains.min > array.max) return true;
      return contains.from >= array.prefix.size() && is_empty_term(terms.both(array.rest, contains.term));
    });
  }

  bool operator()(const ObjectShape& object) const {
    std::uint32_t required = 0;
    for (const ObjectShape::Property& property : object.properties) {
      if (property.required && is_empty_term(property.term)) return true;
      required += property.required ? 1 : 0;
    }
    if (std::max(required, object.min) > object.max) return true;
    return std::ranges::any_of(object.witnesses, [&](const ObjectShape::Members& witness) {
      pool.budget().spend(object.rules.size() + object.properties.size());
      const auto rules_out = [&](const ObjectShape::Members& rule) {
        return rule.names == Language() && is_empty_term(terms.both(rule.term, witness.term));
      };
      const auto can_serve = [&](const ObjectShape::Property& property) {
        return pool.matches(witness.names.maybe, property.name) &&
               !is_empty_term(terms.both(property.term, witness.term));
      };
      return std::ranges::any_of(object.rules, rules_out) && std::ranges::none_of(object.properties, can_serve);
    });
  }
};

}  // namespace

bool ShapeAlgebra::is_empty(const Shape& shape, const EmptinessTest& is_empty_term) {
  return std::visit(EmptinessProver{pool_, terms_, is_empty_term}, shape);
}

Term ShapeAlgebra::rule_term(const ObjectShape& object, std::string_view name, bool& inexact) {
  pool_.budget().spend(object.rules.size());
  Term term = any_value;
  for (const auto& [names, demand] : object.rules) {
    if (!pool_.matches(names.maybe, name)) continue;
    const bool surely = pool_.matches(names.surely, name);
    inexact |= !surely;
    if (surely || rounding_ == Rounding::inward) term = terms_.both(term, demand);
  }
  return term;
}

ArrayShape ShapeAlgebra::meet_arrays(const ArrayShape& a, const ArrayShape& b) {
  ArrayShape result = {.rest = terms_.both(a.rest, b.rest),
                       .min = std::max(a.min, b.min),
                       .max = std::min(a.max, b.max),
                       .contains = a.contains,
                       .unique = a.unique ? a.unique : b.unique};
  const std::size_t length = std::max(a.prefix.size(), b.prefix.size());
  for (std::size_t i = 0; i < length; ++i) result.prefix.push_back(terms_.both(a.item(i), b.item(i)));
  if (result.rest == no_value) result.max = std::min(result.max, static_cast<std::uint32_t>(length));
  append(result.contains, b.contains);
  return result;
}

ObjectShape ShapeAlgebra::meet_objects(const ObjectShape& a, const ObjectShape& b, bool& inexact) {
  ObjectShape result = a;
  std::unordered_map<std::string_view, std::size_t> in_a;
  for (std::size_t i = 0; i < a.properties.size(); ++i) in_a.emplace(a.properties[i].name, i);
  std::vector<bool> in_b(a.properties.size());
  for (ObjectShape::Property property : b.properties) {
    const auto shared = in_a.find(property.name);
    if (shared == in_a.end()) {
      property.term = terms_.both(rule_term(a, property.name, inexact), property.term);
      result.properties.push_back(property);
      continue;
    }
    in_b[shared->second] = true;
    ObjectShape::Property& own = result.properties[shared->second];
    own.term = terms_.both(own.term, property.term);
    own.required |= property.required;
    if (property.listed && !own.listed) {  // It moves to the place that `b` gives it.
      ObjectShape::Property moved = std::exchange(own, {});
      moved.listed = true;
      result.properties.push_back(moved);
    }
  }
  for (std::size_t i = 0; i < in_b.size(); ++i) {
    ObjectShape::Property& own = result.properties[i];
    if (!in_b[i]) own.term = terms_.both(own.term, rule_term(b, own.name, inexact));
  }
  std::erase_if(result.properties, [](const auto& property) { return property.name.data() == nullptr; });
  std::stable_partition(result.properties.begin(), result.properties.end(), [](const auto& p) { return p.listed; });
  append(result.rules, b.rules);
  append(result.witnesses, b.witnesses);
  append(result.mentioned, b.mentioned);
  result.speaks_of_others |= b.speaks_of_others;
  if (b.min > a.min) result.min_keyword = b.min_keyword;
  result.min = std::max(a.min, b.min);
  result.max = std::min(a.max, b.max);
  return result;
}

Shape ShapeAlgebra::meet(const Shape& a, const Shape& b, bool& inexact) {
  pool_.budget().spend(shape_steps + list_steps(a) + list_steps(b));
  if (const auto* number = std::get_if<NumberShape>(&a)) {
    return meet_numbers(*number, std::get<NumberShape>(b), pool_.budget());
  }
  if (const auto* string = std::get_if<StringShape>(&a)) {
    const auto& other = std::get<StringShape>(b);
    return StringShape{constraint::intersect(pool_, string->language, other.language), std::max(string->min, other.min),
                       std::min(string->max, other.max), common_values(string->values, other.values, pool_.budget())};
  }
  if (const auto* array = std::get_if<ArrayShape>(&a)) return meet_arrays(*array, std::get<ArrayShape>(b));
  if (const auto* object = std::get_if<ObjectShape>(&a))
    return meet_objects(*object, std::get<ObjectShape>(b), inexact);
  return a;
}

void ShapeAlgebra::unite(Shapes& shapes, Shapes more) {
  const bool adds_containers = std::ranges::any_of(more.list, is_container);
  pool_.budget().spend(more.list.size() + (adds_containers ? shapes.list.size() / 16 : 0));
  std::move(more.list.begin(), more.list.end(), std::back_inserter(shapes.list));
  shapes.inexact |= more.inexact;
  if (adds_containers &&
      std::cmp_greater(std::count_if(shapes.list.begin(), shapes.list.end(), is_container), max_containers)) {
    throw TooComplex();
  }
}

Shapes ShapeAlgebra::intersect(const Shapes& a, const Shapes& b) {
  Shapes result = {.inexact = a.inexact || b.inexact};
  for (const Shape& left : a.list) {
    pool_.budget().spend(b.list.size());
    Shapes row;
    for (const Shape& right : b.list) {
      if (!may_overlap(left, right)) continue;
      Shape common = meet(left, right, row.inexact);
      if (is_empty(common, is_empty_term_)) continue;
      pool_.budget().spend(kept_shape_steps);
      row.list.push_back(std::move(common));
    }
    unite(result, std::move(row));
  }
  return result;
}

void ShapeAlgebra::restrict(Shapes& shapes, const Shape& shape) {
  for (Shape& own : shapes.list) {
    if (own.index() == shape.index()) own = meet(own, shape, shapes.inexact);
  }
}

std::vector<Shape> ShapeAlgebra::subtract_one(std::vector<Shape> from, const Shape& removed, bool& inexact) {
  std::optional<std::vector<Shape>> violations;
  const std::size_t share = std::max<std::size_t>(1, max_pieces / std::max<std::size_t>(1, from.size()));
  std::vector<Shape> result;
  for (Shape& shape : from) {
    bool doubtful = false;
    if (!may_overlap(shape, removed) || (is_empty(meet(shape, removed, doubtful), is_empty_term_) && !doubtful)) {
      result.push_back(std::move(shape));
      continue;
    }
    if (!violations) violations = violations_of(pool_, terms_, removed);
    const std::size_t start = result.size();
    for (const Shape& violation : *violations) {
      Shape piece = meet(shape, violation, inexact);
      if (is_empty(piece, is_empty_term_)) continue;
      if (is_container(shape) && result.size() - start == share) {
        inexact = true;
        if (rounding_ == Rounding::inward) break;
        result.resize(start);
        result.push_back(std::move(shape));
        break;
      }
      pool_.budget().spend(kept_shape_steps);
      result.push_back(std::move(piece));
    }
  }
  return result;
}

Shapes ShapeAlgebra::subtract(Shapes from, const Shapes& removed) {
  if (removed.inexact) {
    if (rounding_ == Rounding::inward) throw TooComplex();
    from.inexact = true;
    return from;
  }
  for (const Shape& shape : removed.list) {
    pool_.budget().spend(from.list.size());
    from.list = subtract_one(std::move(from.list), shape, from.inexact);
  }
  return from;
}

}  // namespace dunnock::constraint
