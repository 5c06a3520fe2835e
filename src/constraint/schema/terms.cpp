#include "constraint/schema/terms.h"

#include <algorithm>

namespace dunnock::constraint {
namespace {

constexpr std::size_t leaf_steps = 8;

}  // namespace

TermPool::TermPool(Budget& budget) : budget_(budget) {
  keys_.intern(Words{all_kind});
  keys_.intern(Words{not_kind, any_value});
}

Term TermPool::leaf(Kind kind, const base::Json& place) {
  budget_.spend(leaf_steps);
  const auto [entry, is_new] = place_numbers_.try_emplace(place.identity(), static_cast<std::uint32_t>(places_.size()));
  if (is_new) places_.push_back(place);
  const std::uint32_t key[] = {kind, entry->second};
  return keys_.intern(key).id;
}

Term TermPool::schema(const base::Json& place) {
  if (place.is_bool()) return place.as_bool() ? any_value : no_value;
  if (!place.is_object()) place.reject("a schema must be an object or a boolean");
  return place.size() == 0 ? any_value : leaf(schema_kind, place);
}

Term TermPool::both(Term a, Term b) {
  if (a == b || b == any_value || a == no_value) return a;
  if (a == any_value || b == no_value) return b;
  // The order is kept, since the order of properties follows from it.
  const auto conjuncts = [this](Term side) { return kind(side) == all_kind ? parts(side) : Words{side}; };
  Words key = conjuncts(a);
  key.insert(key.begin(), all_kind);
  for (const Term part : conjuncts(b)) {
    budget_.spend(key.size());
    if (std::find(key.begin() + 1, key.end(), negation(part)) != key.end()) return no_value;
    if (std::find(key.begin() + 1, key.end(), part) == key.end()) key.push_back(part);
  }
  return keys_.intern(key).id;
}

Term TermPool::negation(Term term) {
  if (kind(term) == not_kind) return keys_[term][1];
  const std::uint32_t key[] = {not_kind, term};
  return keys_.intern(key).id;
}

std::vector<Term> TermPool::parts(Term term) const {
  const auto key = keys_[term];
  return {key.begin() + 1, key.end()};
}

base::Json TermPool::place(Term term) const {
  while (term != any_value && (kind(term) == all_kind || kind(term) == not_kind)) term = keys_[term][1];
  if (term != any_value) return places_[keys_[term][1]];
  return places_.empty() ? base::Json() : places_[0];
}

}  // namespace dunnock::constraint
