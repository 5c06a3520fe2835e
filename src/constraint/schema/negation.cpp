#include "constraint/schema/negation.h"

#include <utility>

#include "constraint/schema/scalars.h"

namespace dunnock::constraint {
namespace {

class ViolationLister {
 public:
  ViolationLister(RegexPool& pool, TermPool& terms) : pool_(pool), terms_(terms) {}

  std::vector<Shape> take() { return std::move(list_); }

  void operator()(const NullShape&) {}
  void operator()(const BooleanShape&) {}

  void operator()(const NumberShape& number) {
    using Bound = NumberShape::Bound;
    if (number.low) add(NumberShape{.high = Bound{number.low->value, !number.low->exclusive}});
    if (number.high) add(NumberShape{.low = Bound{number.high->value, !number.high->exclusive}});
    for (const Decimal& step : number.multiple_of) add(NumberShape{.not_multiple_of = {step}});
    for (const Decimal& step : number.not_multiple_of) add(NumberShape{.multiple_of = {step}});
    if (!number.values) return;
    std::optional<Bound> previous;
    for (const Decimal& value : *number.values) {
      add(NumberShape{previous, Bound{value, true}});
      previous = Bound{value, true};
    }
    add(NumberShape{previous});
  }

  void operator()(const StringShape& string) {
    add_counts<StringShape>(string.min, string.max);
    if (string.language.maybe != any_text) add(StringShape{complement(pool_, string.language)});
    if (string.values) add(StringShape{complement(pool_, language_of(pool_, {.values = string.values}))});
  }

  void operator()(const ArrayShape& array) {
    if (array.unique)
      array.unique->reject("uniqueItems cannot be enforced where it is negated", ErrorKind::unsupported);
    add_counts<ArrayShape>(array.min, array.max);
    const auto length = static_cast<std::uint32_t>(array.prefix.size());
    for (std::uint32_t i = 0; i < length; ++i) {
      if (array.prefix[i] == any_value) continue;
      pool_.budget().spend(i);
      ArrayShape wrong = {.prefix = std::vector(i, any_value), .min = i + 1};
      wrong.prefix.push_back(terms_.negation(array.prefix[i]));
      add(std::move(wrong));
    }
    if (array.rest != any_value && array.max > length)
      add(ArrayShape{.contains = {{terms_.negation(array.rest), length}}});
    for (const auto [term, from, min, max] : array.contains) {
      if (min > 0) add(ArrayShape{.contains = {{term, from, 0, min - 1}}});
      if (max != unbounded) add(ArrayShape{.contains = {{term, from, max + 1, unbounded}}});
    }
  }

  void operator()(const ObjectShape& object) {
    std::vector<Regex> names;
    for (const ObjectShape::Property& property : object.properties) {
      if (property.required) add(ObjectShape{.properties = {{property.name, no_value}}});
      names.push_back(pool_.literal(property.name));
    }
    const Regex other_names = pool_.complement(pool_.any_of(std::move(names)));
    for (const auto& [language, term] : object.rules) {
      add(ObjectShape{.witnesses = {{intersect(pool_, language, {other_names, other_names}), terms_.negation(term)}}});
    }
    for (const ObjectShape::Property& property : object.properties) {
      if (property.term == any_value) continue;
      add(ObjectShape{.properties = {{property.name, terms_.negation(property.term), true}}});
    }
    for (const auto& [language, term] : object.witnesses)
      add(ObjectShape{.rules = {{language, terms_.negation(term)}}});
    add_counts<ObjectShape>(object.min, object.max);
  }

 private:
  void add(Shape shape) {
    pool_.budget().spend(kept_shape_steps);
    list_.push_back(std::move(shape));
  }

  template <class Counted>
  void add_counts(std::uint32_t min, std::uint32_t max) {
    if (min > 0) add(Counted{.max = min - 1});
    if (max != unbounded) add(Counted{.min = max + 1});
  }

  RegexPool& pool_;
  TermPool& terms_;
  std::vector<Shape> list_;
};

}  // namespace

std::vector<Shape> violations_of(RegexPool& pool, TermPool& terms, const Shape& shape) {
  ViolationLister lister(pool, terms);
  std::visit(lister, shape);
  return lister.take();
}

}  // namespace dunnock::constraint
