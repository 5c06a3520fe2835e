#include "constraint/schema/normalizer.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "constraint/schema/mistakes.h"

namespace dunnock::constraint {
namespace {

using base::Json;

/// How many levels of members a proof looks through.
constexpr int proof_depth = 6;

/// Marks the branches that only list strings or numbers which no other branch lists. No two of those overlap, which
/// spares a long `oneOf` of constants from comparing every pair.
std::vector<bool> distinct_constants(const std::vector<const Shapes*>& branches, Budget& budget) {
  std::vector<bool> distinct(branches.size(), true);
  std::map<std::variant<std::string_view, Decimal>, std::size_t> owners;
  for (std::size_t i = 0; i < branches.size(); ++i) {
    const auto claim = [&](const auto* shape) {
      if (shape == nullptr || !shape->values) return false;
      for (const auto& value : *shape->values) {
        budget.spend(8 + comparing_steps(value));
        const auto [owner, is_new] = owners.try_emplace(value, i);
        if (!is_new) distinct[i] = distinct[owner->second] = false;
      }
      return true;
    };
    budget.spend(branches[i]->list.size());
    if (branches[i]->inexact) distinct[i] = false;
    for (const Shape& shape : branches[i]->list) {
      if (!claim(std::get_if<StringShape>(&shape)) && !claim(std::get_if<NumberShape>(&shape))) distinct[i] = false;
    }
  }
  return distinct;
}

}  // namespace

Normalizer::Normalizer(RegexPool& pool, TermPool& terms, SchemaDocument& document, Normalizer* prover)
    : pool_(pool),
      terms_(terms),
      document_(document),
      algebra_(pool, terms, prover != nullptr ? Rounding::inward : Rounding::outward,
               [prover](Term term) {
                 return term == no_value || (prover != nullptr && prover->proves_empty(term, proof_depth));
               }),
      keywords_(pool, terms, document, algebra_, [this](Term term) -> const Shapes& { return shapes_of(term); }) {}

bool Normalizer::proves_empty(Term term, int depth) {
  if (term == no_value) return true;
  if (term == any_value || depth == 0) return false;
  // The first answer stands. A term that is met again on the way counts as having values, which is the safe answer.
  const auto [entry, is_new] = proven_empty_.try_emplace(term, false);
  bool& proven = entry->second;
  if (!is_new) return proven;
  const ShapeAlgebra::EmptinessTest deeper = [&](Term member) { return proves_empty(member, depth - 1); };
  const std::vector<Shape>& shapes = shapes_of(term).list;
  return proven =
             std::all_of(shapes.begin(), shapes.end(), [&](const Shape& s) { return algebra_.is_empty(s, deeper); });
}

const Shapes& Normalizer::shapes_of(Term term) {
  const auto [entry, is_new] = shapes_.try_emplace(term);
  std::optional<Shapes>& shapes = entry->second;
  if (shapes) return *shapes;
  const Json place = terms_.place(term);
  if (!is_new) place.reject("this schema refers to itself without going into a member", ErrorKind::unsupported);
  if (++depth_ > max_nesting) {
    place.reject(fmt::format("references nest more than {} deep", max_nesting), ErrorKind::unsupported);
  }
  shapes = at_place(place, [&] { return normalize(term); });
  --depth_;
  return *shapes;
}

Shapes Normalizer::normalize(Term term) {
  if (terms_.kind(term) == TermPool::schema_kind) return normalize_schema(terms_.place(term));
  if (terms_.kind(term) == TermPool::constant_kind) return keywords_.constants({terms_.place(term)});
  const std::vector<Term> parts = terms_.kind(term) == TermPool::all_kind ? terms_.parts(term) : std::vector{term};
  // Subtracting last leaves the least to cut up.
  Shapes shapes = all_shapes();
  for (const Term part : parts) {
    if (terms_.kind(part) != TermPool::not_kind) shapes = algebra_.intersect(shapes, shapes_of(part));
  }
  for (const Term part : parts) {
    if (terms_.kind(part) != TermPool::not_kind) continue;
    shapes = algebra_.subtract(std::move(shapes), shapes_of(terms_.negation(part)));
  }
  return shapes;
}

Shapes Normalizer::normalize_schema(const Json& schema) {
  pool_.budget().spend(4 * kept_shape_steps + schema.size());
  if (const auto reference = schema.find("$ref"); reference && (document_.ignores_beside_ref() || schema.size() == 1)) {
    const Shapes& target = shapes_at(document_.resolve(*reference));
    return algebra_.intersect(all_shapes(), target);
  }
  if (document_.is_tidy()) check_members(schema, pool_.budget());
  Shapes shapes = keywords_.read(schema);
  // Properties come in the order of the text, so the keywords before `properties` put theirs in front.
  std::size_t own = 0;
  if (schema.contains("properties")) {
    while (schema.member(own).key != "properties") ++own;
  }
  for (std::size_t step = 0; step < schema.size(); ++step) {
    const auto [keyword, value] = schema.member(step < own ? own - 1 - step : step);
    shapes = combine(std::move(shapes), keyword, value, step < own);
  }
  if (const auto banned = schema.find("not")) {
    // A double negation may hold what cannot be negated.
    const auto twice = banned->is_object() && banned->size() == 1 ? banned->find("not") : std::nullopt;
    shapes = twice ? algebra_.intersect(shapes, shapes_at(*twice))
                   : algebra_.subtract(std::move(shapes), shapes_at(*banned));
  }
  return conditional(std::move(shapes), schema);
}

Shapes Normalizer::meet(const Shapes& own, const Shapes& other, bool other_first) {
  return other_first ? algebra_.intersect(other, own) : algebra_.intersect(own, other);
}

Shapes Normalizer::combine(Shapes shapes, std::string_view keyword, const Json& value, bool comes_first) {
  if (keyword == "$ref") return meet(shapes, shapes_at(document_.resolve(value)), comes_first);
  if (keyword == "allOf") {
    if (!value.is_array()) value.reject("expected an array");
    for (std::size_t i = 0; i < value.size(); ++i) {
      shapes = meet(shapes, shapes_at(value.at(comes_first ? value.size() - 1 - i : i)), comes_first);
    }
    return shapes;
  }
  if (keyword == "anyOf") {
    Shapes united;
    for (const Json& branch : value.items()) algebra_.unite(united, meet(shapes, shapes_at(branch), comes_first));
    return united;
  }
  if (keyword == "oneOf") return at_place(value, [&] { return exactly_one(shapes, value, comes_first); });
  if (keyword == "dependencies" || keyword == "dependentRequired" || keyword == "dependentSchemas") {
    return at_place(value, [&] { return dependent(std::move(shapes), value); });
  }
  if (keyword == "$dynamicRef" || keyword == "$recursiveRef") {
    value.reject(fmt::format("{} is not supported", keyword), ErrorKind::unsupported);
  }
  return shapes;
}

Shapes Normalizer::exactly_one(const Shapes& shapes, const Json& branches, bool comes_first) {
  std::vector<const Shapes*> all;
  for (const Json& branch : branches.items()) all.push_back(&shapes_at(branch));
  const std::vector<bool> distinct = distinct_constants(all, pool_.budget());
  std::vector<std::size_t> everyone;
  std::vector<std::size_t> not_distinct;
  for (std::size_t i = 0; i < all.size(); ++i) {
    everyone.push_back(i);
    if (!distinct[i]) not_distinct.push_back(i);
  }
  Shapes united;
  for (const std::size_t i : everyone) {
    Shapes alone = meet(shapes, *all[i], comes_first);
    for (const std::size_t rival : distinct[i] ? not_distinct : everyone) {
      if (rival == i) continue;
      pool_.budget().spend(1);
      // An inexact rival cannot be subtracted, but it need not be if the two are proven disjoint.
      if (all[rival]->inexact &&
          algebra_.is_empty(terms_.both(terms_.schema(branches.at(i)), terms_.schema(branches.at(rival))))) {
        continue;
      }
      alone = algebra_.subtract(std::move(alone), *all[rival]);
    }
    algebra_.unite(united, std::move(alone));
  }
  return united;
}

Shapes Normalizer::conditional(Shapes shapes, const Json& schema) {
  const auto test = schema.find("if");
  const auto then = schema.find("then");
  const auto otherwise = schema.find("else");
  if (!test || (!then && !otherwise)) return shapes;
  const Shapes& passing = shapes_at(*test);
  Shapes united = algebra_.intersect(then ? algebra_.intersect(shapes, shapes_at(*then)) : shapes, passing);
  if (otherwise) shapes = algebra_.intersect(shapes, shapes_at(*otherwise));
  algebra_.unite(united, algebra_.subtract(std::move(shapes), passing));
  return united;
}

Shapes Normalizer::dependent(Shapes shapes, const Json& dependencies) {
  for (const auto& [name, demand] : dependencies.members()) {
    Shapes present = algebra_.intersect(shapes, {{ObjectShape{.properties = {{name, any_value, true}}}}});
    ObjectShape without = {.properties = {{name, no_value}}, .mentioned = {name}};
    if (demand.is_array()) {
      for (const Json& other : demand.items()) {
        without.mentioned.push_back(other.as_string());
        present = algebra_.intersect(present, {{ObjectShape{.properties = {{other.as_string(), any_value, true}}}}});
      }
    } else {
      present = algebra_.intersect(present, shapes_at(demand));
    }
    Shapes absent = all_shapes();
    algebra_.restrict(absent, without);
    shapes = algebra_.intersect(shapes, absent);
    algebra_.unite(shapes, std::move(present));
  }
  return shapes;
}

}  // namespace dunnock::constraint
