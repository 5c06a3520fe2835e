#include <algorithm>

#include "base/utf8.h"
#include "constraint/regex/regex.h"

namespace dunnock::constraint {
namespace {

/// Deeper expressions are derived without recursion, to spare the stack.
constexpr std::size_t max_recursion = 32;

/// Adds an edge past the last one, or widens that one.
void append(std::vector<Edge>& edges, const Edge& edge) {
  if (edge.target == no_text) return;
  if (!edges.empty() && edges.back().target == edge.target && edges.back().last + 1 == edge.first) {
    edges.back().last = edge.last;
  } else {
    edges.push_back(edge);
  }
}

}  // namespace

std::span<const Edge> RegexPool::edges(Regex regex) {
  if (!nodes_[regex].has_edges) depth(regex) <= max_recursion ? add_edges(regex) : add_edges_from_below(regex);
  return nodes_[regex].edges;
}

void RegexPool::add_edges(Regex regex) {
  std::vector<Edge> derived = derive(regex);
  budget_.spend(3 * derived.size());
  nodes_[regex].edges = std::move(derived);
  nodes_[regex].has_edges = true;
}

void RegexPool::add_edges_from_below(Regex regex) {
  for (std::vector<Regex> open = {regex}; !open.empty();) {
    const Regex next = open.back();
    if (nodes_[next].has_edges) {
      open.pop_back();
      continue;
    }
    Words needed = operands(next);
    if (kind(next) != any_of_kind && kind(next) != all_of_kind) {
      needed.resize(kind(next) == concat_kind && matches_empty(needed[0]) ? 2 : 1);
    }
    budget_.spend_in_turn(needed.size());
    std::erase_if(needed, [&](Regex part) { return nodes_[part].has_edges || depth(part) <= max_recursion; });
    open.insert(open.end(), needed.begin(), needed.end());
    if (needed.empty()) add_edges(next);
  }
}

Regex RegexPool::after(Regex regex, std::uint32_t symbol) {
  const auto all = edges(regex);
  const auto edge = std::partition_point(all.begin(), all.end(), [&](const Edge& e) { return e.last < symbol; });
  return edge != all.end() && edge->first <= symbol ? edge->target : no_text;
}

bool RegexPool::matches(Regex regex, std::string_view utf8_text) {
  while (!utf8_text.empty() && regex != no_text && regex != any_text) {
    budget_.spend(1);
    const base::Utf8Char next = base::decode_utf8(utf8_text);
    regex = after(regex, next.code);
    utf8_text.remove_prefix(next.length);
  }
  return matches_empty(regex);
}

template <class Wrap>
std::vector<Edge> RegexPool::map_edges(Regex regex, Wrap wrap) {
  const auto inner = edges(regex);
  budget_.spend_in_turn(inner.size());
  std::vector<Edge> mapped;
  mapped.reserve(inner.size());
  Regex seen = no_text;
  Regex wrapped = no_text;
  for (const Edge& edge : inner) {
    if (edge.target != seen) wrapped = wrap(seen = edge.target);
    append(mapped, {edge.first, edge.last, wrapped});
  }
  return mapped;
}

std::vector<Edge> RegexPool::derive(Regex regex) {
  const std::uint32_t inner = operand(regex, 0);
  switch (kind(regex)) {
    case set_kind: {
      const auto key = keys_[regex];
      std::vector<Edge> ranges;
      for (std::size_t i = 1; i < key.size(); i += 2) ranges.push_back({key[i], key[i + 1], empty_text});
      return ranges;
    }
    case literal_kind: {
      const std::uint32_t offset = operand(regex, 1);
      const std::uint32_t symbol = texts_[inner][offset];
      return {{symbol, symbol, suffix(inner, offset + 1)}};
    }
    case concat_kind:
      return concat_edges(inner, operand(regex, 1));
    case any_of_kind:
    case all_of_kind:
      return overlay_operands(regex, kind(regex) == all_of_kind);
    case complement_kind:
      return complement_edges(inner);
    case repeat_kind: {
      const Regex rest = repeat(inner, count_down(operand(regex, 1)), count_down(operand(regex, 2)));
      return map_edges(inner, [&](Regex target) { return concat(target, rest); });
    }
    case multiple_kind:
      return multiple_edges(regex);
    case trim_kind: {
      const std::uint32_t min = count_down(operand(regex, 1));
      const std::uint32_t max = count_down(operand(regex, 2));
      return map_edges(inner, [&](Regex target) { return trim(target, min, max); });
    }
    case utf8_kind:
    case quoted_kind:
      return spelled_edges(kind(regex), inner);
    case tag_kind:
      return map_edges(inner, [&, lexeme = operand(regex, 1)](Regex target) { return tag(target, lexeme); });
  }
  return {};
}

/// Cuts overlapping edges into disjoint ones. With no `conditions` their targets are united. Otherwise they are
/// intersected, where that many edges overlap.
std::vector<Edge> RegexPool::overlay(std::vector<Edge> edges, std::size_t conditions) {
  std::sort(edges.begin(), edges.end(), [](const Edge& a, const Edge& b) { return a.first < b.first; });
  std::vector<Edge> result;
  std::vector<Edge> active;
  std::vector<Regex> targets;
  std::uint32_t first = 0;
  for (auto next = edges.begin(); next != edges.end() || !active.empty();) {
    if (active.empty()) first = next->first;
    while (next != edges.end() && next->first == first) active.push_back(*next++);
    std::uint32_t last = next == edges.end() ? last_code_point : next->first - 1;
    targets.clear();
    for (const Edge& edge : active) {
      last = std::min(last, edge.last);
      targets.push_back(edge.target);
    }
    budget_.spend(targets.size());
    if (conditions == 0) {
      append(result, {first, last, targets.size() == 1 ? targets[0] : any_of(targets)});
    } else if (targets.size() == conditions) {
      append(result, {first, last, all_of(targets)});
    }
    std::erase_if(active, [&](const Edge& edge) { return edge.last == last; });
    first = last + 1;
  }
  return result;
}

std::vector<Edge> RegexPool::overlay_operands(Regex regex, bool need_all) {
  const Words parts = operands(regex);
  std::vector<Edge> gathered;
  for (const Regex part : parts) {
    const auto own = edges(part);
    budget_.spend(own.size());
    gathered.insert(gathered.end(), own.begin(), own.end());
  }
  return overlay(std::move(gathered), need_all ? parts.size() : 0);
}

std::vector<Edge> RegexPool::concat_edges(Regex head, Regex tail) {
  std::vector<Edge> result = map_edges(head, [&](Regex target) { return concat(target, tail); });
  if (!matches_empty(head)) return result;
  const auto skipping = edges(tail);
  result.insert(result.end(), skipping.begin(), skipping.end());
  return overlay(std::move(result), 0);
}

std::vector<Edge> RegexPool::complement_edges(Regex inner) {
  const auto taken = edges(inner);
  std::vector<Edge> result;
  auto edge = taken.begin();
  for (const auto [first, last] : CharSet::all().ranges()) {
    std::uint32_t next = first;
    for (; edge != taken.end() && edge->last <= last; ++edge) {
      if (edge->first > next) append(result, {next, edge->first - 1, any_text});
      append(result, {edge->first, edge->last, complement(edge->target)});
      next = edge->last + 1;
    }
    if (next <= last) append(result, {next, last, any_text});
  }
  return result;
}

std::vector<Edge> RegexPool::multiple_edges(Regex regex) {
  const std::uint32_t modulus = operand(regex, 0);
  const std::uint32_t value = operand(regex, 1);
  const std::uint32_t places = operand(regex, 2);
  const bool past_point = operand(regex, 3) != 0;
  if (past_point && places == 0) return {{'0', '0', regex}};
  std::vector<Edge> result;
  if (!past_point) result = {{'-', '-', regex}, {'.', '.', remainder(modulus, value, places, true)}};
  for (std::uint32_t digit = 0; digit < 10; ++digit) {
    const auto next = static_cast<std::uint32_t>((std::uint64_t{value} * 10 + digit) % modulus);
    append(result, {'0' + digit, '0' + digit, remainder(modulus, next, past_point ? places - 1 : places, past_point)});
  }
  return result;
}

}  // namespace dunnock::constraint
