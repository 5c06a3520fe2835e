#include "tasks/matcher.h"

#include <span>

namespace dunnock::tasks {

Matcher::Matcher(const std::vector<Pattern>& patterns) {
  struct Cursor {
    std::span<const Symbol> rest;
    State state = start;
  };
  std::vector<Cursor> cursors;
  cursors.reserve(patterns.size());
  for (const Pattern& pattern : patterns) cursors.push_back({pattern});

  // The patterns go in side by side, a symbol at a time, so that a node's fallback is finished before the node is made.
  while (!cursors.empty()) {
    for (auto& [rest, state] : cursors) {
      state = child(state, rest.front());
      rest = rest.subspan(1);
      if (rest.empty()) nodes_[state].match_length = nodes_[state].depth;
    }
    std::erase_if(cursors, [](const Cursor& cursor) { return cursor.rest.empty(); });
  }
}

Matcher::State Matcher::next(State state, Symbol symbol) const {
  for (;; state = nodes_[state].fallback) {
    if (const auto found = edges_.find(edge(state, symbol)); found != edges_.end()) return found->second;
    if (state == start) return start;
  }
}

Matcher::State Matcher::child(State parent, Symbol symbol) {
  const auto [entry, is_new] = edges_.try_emplace(edge(parent, symbol), static_cast<State>(nodes_.size()));
  if (is_new) {
    const State fallback = parent == start ? start : next(nodes_[parent].fallback, symbol);
    nodes_.push_back({nodes_[parent].depth + 1, nodes_[fallback].match_length, fallback});
  }
  return entry->second;
}

}  // namespace dunnock::tasks
