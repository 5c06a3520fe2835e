#include "constraint/regex/regex.h"

#include <algorithm>

#include "base/utf8.h"

namespace dunnock::constraint {
namespace {

constexpr std::size_t max_depth = 4 * max_nesting;
/// What a node costs beside its key.
constexpr std::size_t node_steps = 8;

std::uint32_t as_longest(std::uint64_t length) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(length, unbounded));
}

/// A shortest length of `unbounded` would mean that there is no text.
std::uint32_t as_shortest(std::uint64_t length) { return std::min(as_longest(length), unbounded - 1); }

}  // namespace

RegexPool::RegexPool() {
  add({any_of_kind}, {.shortest = unbounded, .is_word_list = true});
  add({concat_kind}, {.matches_empty = true, .is_word_list = true});
  nodes_[no_text].has_edges = nodes_[empty_text].has_edges = true;
  repeat(one_of(CharSet::all()), 0, unbounded);
}

Regex RegexPool::add(std::span<const std::uint32_t> key, const Facts& facts) {
  if (facts.depth > max_depth) throw TooComplex();
  const auto [regex, is_new] = keys_.intern(key);
  if (is_new) {
    nodes_.push_back({facts});
    budget_.spend(node_steps + key.size());
  } else {
    budget_.spend_in_turn(1 + key.size() / 4);
  }
  return regex;
}

Words RegexPool::operands(Regex regex) const {
  const auto key = keys_[regex];
  return {key.begin() + 1, key.end()};
}

RegexPool::Facts RegexPool::wrapper_facts(Regex inner) const {
  Facts facts = static_cast<const Facts&>(nodes_[inner]);
  ++facts.depth;
  facts.is_word_list = false;
  return facts;
}

Regex RegexPool::one_of(const CharSet& set) {
  if (set.empty()) return no_text;
  Words key = {set_kind};
  for (const auto [first, last] : set.ranges()) key.insert(key.end(), {first, last});
  return add(key, {.shortest = 1, .longest = 1, .open_for = set.includes(CharSet::plain()) ? 1U : 0U, .farthest = 1});
}

Regex RegexPool::literal(std::string_view text) {
  budget_.spend(text.size() / 4);
  Words codes;
  codes.reserve(text.size());
  while (!text.empty()) {
    const base::Utf8Char next = base::decode_utf8(text);
    codes.push_back(next.code);
    text.remove_prefix(next.length);
  }
  return suffix(texts_.intern(codes).id, 0);
}

Regex RegexPool::literal_bytes(std::string_view bytes) {
  budget_.spend(bytes.size() / 4);
  Words codes(bytes.size());
  std::transform(bytes.begin(), bytes.end(), codes.begin(), [](unsigned char byte) { return byte; });
  return suffix(texts_.intern(codes).id, 0);
}

Regex RegexPool::suffix(std::uint32_t text, std::uint32_t offset) {
  const auto length = static_cast<std::uint32_t>(texts_[text].size() - offset);
  if (length == 0) return empty_text;
  return add({literal_kind, text, offset},
             {.shortest = length, .longest = length, .farthest = length, .is_word_list = true});
}

Regex RegexPool::concat(Regex head, Regex tail) {
  if (head == no_text || tail == no_text) return no_text;
  if (head == empty_text) return tail;
  if (tail == empty_text) return head;
  const Facts& a = nodes_[head];
  const Facts& b = nodes_[tail];
  if ((a.matches_empty && tail == any_text) || (head == any_text && b.matches_empty)) return any_text;
  const bool sees_tail = a.matches_empty;
  return add({concat_kind, head, tail},
             {.shortest = as_shortest(std::uint64_t{a.shortest} + b.shortest),
              .longest = as_longest(std::uint64_t{a.longest} + b.longest),
              .open_for = sees_tail ? std::max(a.open_for, b.open_for) : a.open_for,
              .farthest = std::max(as_longest(std::uint64_t{a.farthest} + b.shortest), b.farthest),
              .depth = static_cast<std::uint16_t>(1 + (sees_tail ? std::max(a.depth, b.depth) : a.depth)),
              .matches_empty = a.matches_empty && b.matches_empty,
              .is_trim = a.is_trim && b.is_trim,
              .has_long_count = a.has_long_count || (b.has_long_count && counts_down(tail))});
}

Regex RegexPool::sequence(const std::vector<Regex>& parts) {
  Regex rest = empty_text;
  for (std::size_t i = parts.size(); i-- > 0;) rest = concat(parts[i], rest);
  return rest;
}

/// Makes unions, or intersections, equal whatever their grouping, order and repeats. That keeps derivatives finite.
void RegexPool::flatten(Kind wanted, std::vector<Regex>& parts, Regex neutral) {
  for (std::size_t i = 0, count = parts.size(); i < count; ++i) {
    if (kind(parts[i]) != wanted) continue;
    const auto key = keys_[parts[i]];
    budget_.spend(key.size());
    parts[i] = neutral;
    parts.insert(parts.end(), key.begin() + 1, key.end());
  }
  std::erase(parts, neutral);
  sort_unique(parts);
}

Regex RegexPool::any_of(std::vector<Regex> choices) {
  flatten(any_of_kind, choices, no_text);
  if (choices.empty()) return no_text;
  if (choices.size() == 1) return choices[0];
  Facts facts = {.shortest = unbounded, .is_word_list = true};
  for (const Regex choice : choices) {
    if (choice == any_text) return any_text;
    const Facts& part = nodes_[choice];
    facts.shortest = std::min(facts.shortest, part.shortest);
    facts.longest = std::max(facts.longest, part.longest);
    facts.open_for = std::max(facts.open_for, part.open_for);
    facts.farthest = std::max(facts.farthest, part.farthest);
    facts.depth = std::max<std::uint16_t>(facts.depth, part.depth + 1);
    facts.matches_empty |= part.matches_empty;
    facts.is_trim &= part.is_trim;
    facts.is_word_list &= part.is_word_list;
    facts.has_long_count |= part.has_long_count;
  }
  choices.insert(choices.begin(), any_of_kind);
  return add(choices, facts);
}

Regex RegexPool::all_of(std::vector<Regex> conditions) {
  if (std::find(conditions.begin(), conditions.end(), no_text) != conditions.end()) return no_text;
  flatten(all_of_kind, conditions, any_text);
  if (conditions.empty()) return any_text;
  if (conditions.size() == 1) return conditions[0];
  Facts facts = {.longest = unbounded, .matches_empty = true, .is_trim = false};
  for (const Regex condition : conditions) {
    if (kind(condition) == complement_kind &&
        std::binary_search(conditions.begin(), conditions.end(), operand(condition, 0))) {
      return no_text;
    }
    const Facts& part = nodes_[condition];
    facts.longest = std::min(facts.longest, part.longest);
    facts.depth = std::max<std::uint16_t>(facts.depth, part.depth + 1);
    facts.matches_empty &= part.matches_empty;
  }
  if (facts.longest == 0) return facts.matches_empty ? empty_text : no_text;
  conditions.insert(conditions.begin(), all_of_kind);
  return add(conditions, facts);
}

Regex RegexPool::complement(Regex regex) {
  if (regex == no_text) return any_text;
  if (regex == any_text) return no_text;
  if (kind(regex) == complement_kind) return operand(regex, 0);
  const Facts& inner = nodes_[regex];
  // Any text can be lengthened until it is none of a list of words.
  return add({complement_kind, regex}, {.shortest = inner.matches_empty ? 1U : 0U,
                                        .longest = unbounded,
                                        .open_for = inner.is_word_list ? unbounded : 0,
                                        .farthest = 1,
                                        .depth = static_cast<std::uint16_t>(inner.depth + 1),
                                        .matches_empty = !inner.matches_empty,
                                        .is_trim = inner.is_word_list});
}

Regex RegexPool::repeat(Regex body, std::uint32_t min, std::uint32_t max) {
  if (min > max) return no_text;
  if (max == 0 || body == empty_text) return empty_text;
  if (body == no_text) return min == 0 ? empty_text : no_text;
  Facts facts = wrapper_facts(body);
  if (facts.matches_empty) min = 0;
  if (body == any_text || (max == 1 && (min == 1 || facts.matches_empty))) return body;
  facts.shortest = as_shortest(std::uint64_t{facts.shortest} * min);
  facts.longest = as_longest(std::uint64_t{facts.longest} * max);
  if (kind(body) == set_kind) facts.open_for *= max;
  facts.farthest = as_longest(std::uint64_t{facts.farthest} + facts.shortest);
  facts.matches_empty = min == 0;
  facts.has_long_count = is_long(min) || is_long(max);
  return add({repeat_kind, body, min, max}, facts);
}

Regex RegexPool::multiple_of(std::uint32_t modulus, std::uint32_t places) {
  return remainder(modulus, 0, places, false);
}

Regex RegexPool::remainder(std::uint32_t modulus, std::uint32_t value, std::uint32_t places, bool past_point) {
  budget_.spend_in_turn(places / 4);
  std::uint64_t scaled = value;
  for (std::uint32_t i = 0; i < places && scaled != 0; ++i) scaled = scaled * 10 % modulus;
  return add({multiple_kind, modulus, value, places, past_point},
             {.longest = unbounded, .matches_empty = scaled == 0, .is_trim = false});
}

Regex RegexPool::tag(Regex regex, Regex lexeme) {
  return regex == no_text ? no_text : add({tag_kind, regex, lexeme}, wrapper_facts(regex));
}

std::vector<Regex> RegexPool::matched_lexemes(Regex state) {
  budget_.spend_in_turn(keys_[state].size());
  std::vector<Regex> lexemes;
  for (const Regex part : kind(state) == any_of_kind ? operands(state) : Words{state}) {
    if (matches_empty(part)) lexemes.push_back(operand(part, 1));
  }
  return lexemes;
}

bool RegexPool::is_within(Regex state, std::span<const Regex> lexemes) const {
  const auto parts = kind(state) == any_of_kind ? keys_[state].subspan(1) : std::span<const Regex>(&state, 1);
  return std::ranges::any_of(parts, [&](Regex part) { return std::ranges::count(lexemes, operand(part, 1)) > 0; });
}

}  // namespace dunnock::constraint
