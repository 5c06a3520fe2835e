#include "constraint/automaton.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace dunnock::constraint {
namespace {

constexpr std::size_t table_size = 256;
/// What it costs to take one reading past a byte.
constexpr std::size_t reading_steps = 16;
constexpr Automaton::State not_computed = UINT32_MAX;
constexpr std::size_t max_cached_bytes = std::size_t{32} << 20;

Grammar with_budget(Grammar grammar, std::size_t steps) {
  grammar.regexes().budget() = Budget(steps);
  return grammar;
}

}  // namespace

Automaton::Automaton(Grammar grammar, std::shared_ptr<const Vocabulary> vocabulary, std::size_t steps)
    : grammar_(with_budget(std::move(grammar), steps)),
      vocabulary_(std::move(vocabulary)),
      parser_(grammar_),
      lexer_(grammar_.regexes(), *vocabulary_),
      tables_(1),
      path_(vocabulary_->longest_bytes() + 1) {
  intern(false);
  readings_ = {{EarleyParser::first_row, parser_.lexer_start(EarleyParser::first_row)}};
  intern(parser_.accepts(EarleyParser::first_row));
}

/// The state that has `readings_`.
Automaton::State Automaton::intern(bool accepts) {
  std::erase_if(readings_, [&](const Reading& reading) { return !grammar_.regexes().can_continue(reading.lexer); });
  budget().spend_in_turn(2 * readings_.size() * std::bit_width(readings_.size()));
  sort_unique(readings_);
  key_.assign(1, accepts ? 1 : 0);
  for (const auto [row, lexer] : readings_) key_.insert(key_.end(), {row, lexer});
  const auto [state, is_new] = states_.intern(key_);
  if (is_new) budget().spend(4 + key_.size());
  return state;
}

/// A group is the readings that have the same lexer state.
std::size_t Automaton::end_of_group(State state, std::size_t first) const {
  std::size_t end = first + 1;
  while (end < reading_count(state) && reading(state, end).lexer == reading(state, first).lexer) ++end;
  return end;
}

/// Where the group that starts at `first` goes on, once its lexer has come to `matched`.
Automaton::State Automaton::after_lexeme(State state, std::size_t first, Regex matched) {
  const std::size_t end = end_of_group(state, first);
  budget().spend_in_turn(reading_steps * (end - first));
  readings_.clear();
  bool accepts = false;
  for (std::size_t i = first; i < end; ++i) {
    const Row next = parser_.scan(reading(state, i).row, matched);
    readings_.push_back({next, parser_.lexer_start(next)});
    accepts |= parser_.accepts(next);
  }
  return intern(accepts);
}

Automaton::State Automaton::step(State state, std::uint8_t byte) {
  RegexPool& pool = grammar_.regexes();
  budget().spend_in_turn(reading_steps * reading_count(state));
  readings_.clear();
  bool accepts = false;
  for (std::size_t i = 0; i < reading_count(state); ++i) {
    const auto [row, before] = reading(state, i);
    const Regex lexer = pool.after(before, byte);
    readings_.push_back({row, lexer});
    if (!pool.matches_empty(lexer)) continue;
    const Row next = parser_.scan(row, lexer);
    readings_.push_back({next, parser_.lexer_start(next)});
    accepts |= parser_.accepts(next);
  }
  return intern(accepts);
}

std::uint32_t Automaton::table(State state) {
  if (state < table_of_.size() && table_of_[state] != 0) return table_of_[state];
  budget().spend_in_turn(table_size + reading_steps * reading_count(state));
  const auto begin = static_cast<std::uint32_t>(tables_.size());
  tables_.resize(begin + table_size, dead);
  for (std::size_t i = 0; i < reading_count(state); ++i) {
    for (const Edge& edge : grammar_.regexes().edges(reading(state, i).lexer)) {
      std::fill_n(&tables_[begin + edge.first], edge.last - edge.first + 1, not_computed);
    }
  }
  table_of_.resize(states_.size());
  return table_of_[state] = begin;
}

/// Adds to `accepted_` the tokens below a trie node whose remaining bytes `state` takes.
void Automaton::walk_below(std::uint32_t parent, State state) {
  const TrieNode* nodes = vocabulary_->nodes().data();
  path_[nodes[parent].depth + 1] = {state, table(state)};
  std::size_t visits = 1;
  for (std::uint32_t i = parent + 1; i < nodes[parent].end; ++visits) {
    const TrieNode& node = nodes[i];
    const auto [from, from_table] = path_[node.depth];
    State next = tables_[from_table + node.byte];
    if (next == not_computed) tables_[from_table + node.byte] = next = step(from, node.byte);
    if (next == dead) {
      i = node.end;
      continue;
    }
    if (node.token != no_token) accepted_.push_back(node.token);
    if (++i < node.end) path_[node.depth + 1] = {next, table(next)};
  }
  budget().spend_in_turn(visits);
}

/// The allowed tokens that run past the end of a lexeme.
const TokenSet& Automaton::crossing_tokens(State state) {
  if (const auto known = crossing_tokens_.find(state); known != crossing_tokens_.end()) return known->second;
  accepted_.clear();
  for (std::size_t i = 0; i < reading_count(state); i = end_of_group(state, i)) {
    Regex matched = no_text;
    State beyond = dead;
    for (const LexerMask::Exit& exit : lexer_.mask(reading(state, i).lexer).exits) {
      if (exit.state != matched) beyond = after_lexeme(state, i, matched = exit.state);
      walk_below(exit.node, beyond);
    }
  }
  TokenSet tokens(accepted_, vocabulary_->mask_words());
  crossing_bytes_ += sizeof tokens + tokens.bytes();
  return crossing_tokens_[state] = std::move(tokens);
}

void Automaton::limit_caches() {
  if (lexer_.cached_bytes() + crossing_bytes_ + 4 * tables_.size() <= max_cached_bytes) return;
  lexer_.drop_caches();
  tables_ = Words(1);
  table_of_.clear();
  crossing_tokens_.clear();
  crossing_bytes_ = 0;
}

void Automaton::allow(State state, std::span<std::uint32_t> mask) {
  const std::lock_guard lock(mutex_);
  budget().begin_turn();
  budget().spend_in_turn(reading_count(state));
  limit_caches();
  for (std::size_t i = 0; i < reading_count(state); i = end_of_group(state, i)) {
    const LexerMask& within = lexer_.mask(reading(state, i).lexer);
    budget().spend_in_turn((1 + within.slices.size()) * vocabulary_->mask_words() / 8);
    for (const TokenBits* slice : within.slices) add_bits(mask, *slice);
    within.tokens.add_to(mask);
  }
  crossing_tokens(state).add_to(mask);
}

Automaton::State Automaton::after(State state, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  budget().begin_turn();
  for (const char byte : bytes) state = step(state, static_cast<std::uint8_t>(byte));
  return state;
}

bool Automaton::accepts(State state) {
  const std::lock_guard lock(mutex_);
  return states_[state][0] != 0;
}

std::bitset<256> Automaton::next_bytes(State state) {
  const std::lock_guard lock(mutex_);
  budget().begin_turn();
  std::bitset<256> bytes;
  for (std::size_t i = 0; i < reading_count(state); ++i) {
    for (const Edge& edge : grammar_.regexes().edges(reading(state, i).lexer)) {
      for (std::uint32_t byte = edge.first; byte <= edge.last; ++byte) bytes[byte] = true;
    }
  }
  return bytes;
}

bool Automaton::expects_distinct(State state) {
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < reading_count(state); ++i) {
    if (grammar_.regexes().is_within(reading(state, i).lexer, grammar_.distinct_lexemes())) return true;
  }
  return false;
}

bool Automaton::is_worn() {
  const std::lock_guard lock(mutex_);
  return budget().spent() > budget().limit() / 16;
}

}  // namespace dunnock::constraint
