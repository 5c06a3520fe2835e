#include "constraint/grammar.h"

#include <algorithm>

namespace dunnock::constraint {
namespace {

constexpr std::size_t place_steps = 8;

}  // namespace

Symbol Grammar::add_rule() {
  regexes_.budget().spend(place_steps);
  const Symbol rule = rule_bit | static_cast<Place>(places_.size());
  places_.push_back({.rule = rule});
  return rule;
}

Place Grammar::add_place(Place sibling) {
  const Place place = start_of(add_rule());
  places_[place].rule = places_[sibling].rule;
  return place;
}

void Grammar::link(Place from, Symbol symbol, Place to) {
  regexes_.budget().spend(2);
  if (symbol != no_text) places_[from].steps.push_back({symbol, to});
}

Place Grammar::extend(Place from, Symbol symbol) {
  const Place to = add_place(from);
  link(from, symbol, to);
  return to;
}

Symbol Grammar::repeat(Symbol body, std::uint32_t min, std::uint32_t max) {
  if (min > max) return no_text;
  if (max == 0) return empty_text;
  const Symbol rule = add_rule();
  const Place place = start_of(rule);
  link(place, body, place);
  set_final(place);
  places_[place].min = min;
  places_[place].max = max;
  return rule;
}

Symbol Grammar::distinct(Regex lexeme) {
  const Symbol marked = regexes_.tagged(lexeme);
  if (std::ranges::count(distinct_lexemes_, marked) == 0) distinct_lexemes_.push_back(marked);
  return marked;
}

/// Spreads backwards from the final places. A step can be taken once its target, and the rule it calls, can end.
std::vector<bool> Grammar::places_that_can_end(bool without_text) const {
  struct Waiter {
    Place from = 0;
    Place also_needs = 0;
    std::uint32_t next = 0;
  };
  // A linked list for each place, of the steps that wait for it. Entry 0 ends every list.
  std::vector<Waiter> waiters(1);
  std::vector<std::uint32_t> lists(places_.size());
  const auto wait = [&](Place from, Place needs, Place also_needs) {
    waiters.push_back({from, also_needs, lists[needs]});
    lists[needs] = static_cast<std::uint32_t>(waiters.size() - 1);
  };
  std::vector<bool> can_end(places_.size());
  std::vector<Place> fresh;
  const auto mark = [&](Place place) {
    if (!can_end[place]) fresh.push_back(place);
    can_end[place] = true;
  };
  for (Place from = 0; from < places_.size(); ++from) {
    const PlaceInfo& place = places_[from];
    if (place.is_final && place.min == 0) mark(from);
    for (const auto [symbol, to] : place.steps) {
      if (is_rule(symbol)) {
        const Place called = start_of(symbol);
        wait(from, called, place.min > 0 ? called : to);
        wait(from, to, called);
      } else if (!without_text || regexes_.matches_empty(symbol)) {
        place.min > 0 ? mark(from) : wait(from, to, to);
      }
    }
  }
  while (!fresh.empty()) {
    const Place place = fresh.back();
    fresh.pop_back();
    for (std::uint32_t i = lists[place]; i != 0; i = waiters[i].next) {
      if (can_end[waiters[i].also_needs]) mark(waiters[i].from);
    }
  }
  return can_end;
}

bool Grammar::finish(Symbol root) {
  start_ = start_of(add_rule());
  end_ = extend(start_, root);
  set_final(end_);
  const std::vector<bool> can_end = places_that_can_end(false);
  const std::vector<bool> may_be_empty = places_that_can_end(true);
  for (Place i = 0; i < places_.size(); ++i) {
    PlaceInfo& place = places_[i];
    std::erase_if(place.steps, [&](const Step& step) {
      return !can_end[step.to] || (is_rule(step.symbol) && !can_end[start_of(step.symbol)]);
    });
    place.may_be_empty = may_be_empty[i];
    if (place.may_be_empty) place.min = 0;
  }
  return can_end[start_];
}

}  // namespace dunnock::constraint
