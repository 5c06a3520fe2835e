// Finds which states can still reach a match, and how soon. Trimming an expression measures every state that
// matching can reach from it, so a language that is too large is refused when it is compiled.

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include "constraint/regex/regex.h"

namespace dunnock::constraint {
namespace {

constexpr std::size_t measurement_steps = 8;

std::uint32_t one_longer(std::uint32_t length) { return length >= unbounded - 1 ? length : length + 1; }

}  // namespace

Regex RegexPool::trim(Regex regex, std::uint32_t min, std::uint32_t max) {
  if (regex == any_text) return repeat(any_char, min, max);
  const std::uint32_t least = shortest(regex, min);
  if (least == unbounded || least > max) return no_text;
  if (max == 0) return empty_text;
  if (shortest(regex) >= min) min = 0;
  Facts facts = wrapper_facts(regex);
  if (facts.longest <= max) max = unbounded;
  if (facts.is_trim && min == 0 && max == unbounded) return regex;
  facts.shortest = least;
  facts.longest = std::min(facts.longest, max);
  facts.open_for = 0;
  facts.farthest = unbounded;
  facts.has_long_count = is_long(max);
  facts.matches_empty = least == 0;
  facts.is_trim = true;
  return add({trim_kind, regex, min, max}, facts);
}

/// The length of the shortest text, or `unbounded` if there is none.
std::uint32_t RegexPool::shortest(Regex regex) {
  if (nodes_[regex].is_trim) return nodes_[regex].shortest;
  if (!shortest_.contains(pair_key(regex, 0))) explore(regex);
  return shortest_.at(pair_key(regex, 0));
}

/// Lists the unmeasured states that `start` leads to, and then measures them backwards from the matches.
void RegexPool::explore(Regex start) {
  struct Found {
    Regex regex = no_text;
    std::uint32_t distance = unbounded;
    std::vector<std::size_t> sources = {};
  };
  std::vector<Found> found = {{start}};
  std::unordered_map<Regex, std::size_t> places = {{start, 0}};
  using Entry = std::pair<std::uint32_t, std::size_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> nearest;
  for (std::size_t i = 0; i < found.size(); ++i) {
    budget_.spend(measurement_steps);
    std::uint32_t distance = matches_empty(found[i].regex) ? 0 : unbounded;
    for (const Edge& edge : edges(found[i].regex)) {
      if (nodes_[edge.target].is_trim || shortest_.contains(pair_key(edge.target, 0))) {
        distance = std::min(distance, one_longer(shortest(edge.target)));
        if (nodes_[edge.target].is_trim)
          farthest_explored_ = std::max(farthest_explored_, nodes_[edge.target].farthest);
        continue;
      }
      const auto [place, is_new] = places.try_emplace(edge.target, found.size());
      if (is_new) found.push_back({edge.target});
      found[place->second].sources.push_back(i);
    }
    if (distance != unbounded) nearest.emplace(distance, i);
  }
  while (!nearest.empty()) {
    const auto [distance, i] = nearest.top();
    nearest.pop();
    if (found[i].distance != unbounded) continue;
    found[i].distance = distance;
    farthest_explored_ = std::max(farthest_explored_, distance);
    for (const std::size_t source : found[i].sources) nearest.emplace(one_longer(distance), source);
  }
  for (const Found& state : found) shortest_[pair_key(state.regex, 0)] = state.distance;
}

std::optional<std::uint32_t> RegexPool::known_shortest(Regex regex, std::uint32_t min) {
  if (const std::uint32_t least = shortest(regex); least >= min) return least;
  if (nodes_[regex].longest < min) return unbounded;
  if (kind(regex) == repeat_kind && kind(operand(regex, 0)) == set_kind) return min;
  const auto measured = shortest_.find(pair_key(regex, min));
  if (measured == shortest_.end()) return {};
  return measured->second;
}

/// The length of the shortest text that has at least `min` symbols.
std::uint32_t RegexPool::shortest(Regex regex, std::uint32_t min) {
  if (const auto known = known_shortest(regex, min)) return *known;
  // Layer i holds the states after i symbols whose answer is still open.
  std::vector<std::vector<Regex>> layers = {{regex}};
  for (std::uint32_t left = min; !layers.back().empty(); --left) {
    std::vector<Regex> next;
    for (const Regex state : layers.back()) {
      budget_.spend(measurement_steps + edges(state).size());
      for (const Edge& edge : edges(state)) {
        if (!known_shortest(edge.target, left - 1)) next.push_back(edge.target);
      }
    }
    sort_unique(next);
    layers.push_back(std::move(next));
  }
  for (auto i = static_cast<std::uint32_t>(layers.size()); i-- > 0;) {
    for (const Regex state : layers[i]) {
      std::uint32_t least = unbounded;
      for (const Edge& edge : edges(state)) least = std::min(least, *known_shortest(edge.target, min - i - 1));
      shortest_[pair_key(state, min - i)] = one_longer(least);
    }
  }
  return shortest_.at(pair_key(regex, min));
}

}  // namespace dunnock::constraint
