#include "constraint/earley.h"

#include <algorithm>

namespace dunnock::constraint {
namespace {

constexpr std::size_t expectation_steps = 4;
constexpr std::size_t scan_steps = 8;

}  // namespace

EarleyParser::EarleyParser(Grammar& grammar)
    : grammar_(grammar), budget_(grammar.regexes().budget()), first_at_place_(grammar.size()) {
  add({grammar.start(), 0, first_row});
  finish_row();
}

/// Visits the items that go on once `symbol` has matched from `row`.
template <class Visit>
void EarleyParser::for_each_resumption(Row row, Symbol symbol, Visit visit) const {
  const auto& all = rows_[row].expectations;
  auto next = std::partition_point(all.begin(), all.end(), [&](const Expectation& e) { return e.symbol < symbol; });
  for (; next != all.end() && next->symbol == symbol; ++next) {
    Item item = next->then;
    if (item.origin == this_row) item.origin = row;
    visit(item);
  }
}

Row EarleyParser::scan(Row row, Regex lexer_state) {
  const std::uint64_t key = pair_key(row, lexer_state);
  if (const auto known = scans_.find(key); known != scans_.end()) return known->second;
  budget_.spend(scan_steps);
  begin_row();
  for (const Regex lexeme : grammar_.regexes().matched_lexemes(lexer_state)) {
    for_each_resumption(row, lexeme, [&](const Item& item) { add(item); });
  }
  const Row next = finish_row();
  scans_.emplace(key, next);
  return next;
}

void EarleyParser::add(const Item& item) {
  std::uint32_t& first = first_at_place_[item.place];
  if (first == 0) {
    budget_.spend_in_turn(1);
    items_.push_back(item);
    first = static_cast<std::uint32_t>(items_.size());
    return;
  }
  // In an ambiguous grammar this work grows with the text, so the whole text has to pay for it.
  budget_.spend(1);
  const std::uint32_t key[] = {item.place, item.count, item.origin};
  if (item == items_[first - 1] || !later_items_.intern(key).is_new) return;
  budget_.spend_in_turn(4 * std::size(key));
  items_.push_back(item);
}

void EarleyParser::expect(Symbol symbol, const Item& then) {
  const Grammar::PlaceInfo& place = grammar_[then.place];
  const auto note = [&](const Item& item) {
    budget_.spend(expectation_steps);
    expectations_.push_back({symbol, item});
  };
  if (!place.steps.empty() || then.origin == this_row || then.place == grammar_.end()) {
    note(then);
    return;
  }
  // The symbol ends its rule, so go straight on in the callers: right recursion then leaves no chain of rows behind.
  for_each_resumption(then.origin, place.rule, note);
}

void EarleyParser::process(Item item) {
  const Grammar::PlaceInfo& place = grammar_[item.place];
  // A rule that began in this row matched no text, and its callers have already stepped over it.
  if (place.is_final && item.count >= place.min && item.origin != this_row && item.place != grammar_.end()) {
    for_each_resumption(item.origin, place.rule, [&](const Item& caller) { add(caller); });
  }
  if (item.count == place.max) return;
  budget_.spend_in_turn(place.steps.size());
  const bool counts = item.count < place.min || place.max != unbounded;
  for (const auto [symbol, to] : place.steps) {
    const Item then = {to, counts ? item.count + 1 : item.count, item.origin};
    if (!counts && grammar_.may_be_empty(symbol)) add(then);
    if (symbol != empty_text) expect(symbol, then);
    if (is_rule(symbol)) add({start_of(symbol)});
  }
}

void EarleyParser::begin_row() {
  for (const Item& item : items_) first_at_place_[item.place] = 0;
  items_.clear();
  if (later_items_.size() > 0) later_items_ = {};
  expectations_.clear();
}

Row EarleyParser::finish_row() {
  // NOLINTNEXTLINE(modernize-loop-convert): processing an item adds more.
  for (std::size_t i = 0; i < items_.size(); ++i) process(items_[i]);
  sort_unique(expectations_);
  const bool accepts = first_at_place_[grammar_.end()] != 0;
  RegexPool& pool = grammar_.regexes();
  Words content = {accepts};
  content.reserve(1 + 4 * expectations_.size());
  std::vector<Regex> lexemes;
  Symbol previous = no_text;
  for (const auto& [symbol, then] : expectations_) {
    content.insert(content.end(), {symbol, then.place, then.count, then.origin});
    if (!is_rule(symbol) && symbol != previous) lexemes.push_back(pool.tagged(symbol));
    previous = symbol;
  }
  const Regex lexer_start = pool.any_of(std::move(lexemes));
  const auto [row, is_new] = contents_.intern(content);
  if (is_new) rows_.push_back({expectations_, lexer_start, accepts});
  return row;
}

}  // namespace dunnock::constraint
