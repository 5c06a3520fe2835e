#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "constraint/earley.h"
#include "constraint/grammar.h"
#include "constraint/lexer.h"
#include "constraint/vocabulary.h"

namespace dunnock::constraint {

/// A grammar as a deterministic automaton over bytes, built as far as texts and masks need it. Each state is a set of
/// readings of the text so far: a row of the parser, and the lexer's state since that row. Every state but `dead` can
/// reach the end of a sentence. Safe from many threads. A call that passes the budget throws TooComplex.
class Automaton {
 public:
  using State = std::uint32_t;
  static constexpr State dead = 0;
  static constexpr State start = 1;

  Automaton(Grammar grammar, std::shared_ptr<const Vocabulary> vocabulary, std::size_t steps = matching_steps);

  State after(State state, std::string_view bytes);
  bool accepts(State state);
  std::bitset<256> next_bytes(State state);
  /// Whether a lexeme from `Grammar::distinct` may come next.
  bool expects_distinct(State state);
  /// Sets the bits of the tokens whose bytes do not lead to `dead`.
  void allow(State state, std::span<std::uint32_t> mask);

  const Vocabulary& vocabulary() const { return *vocabulary_; }
  /// Whether it has grown so large that new texts should get a fresh one.
  bool is_worn();

 private:
  struct Reading {
    Row row = 0;
    Regex lexer = no_text;

    bool operator==(const Reading&) const = default;
    /// Those with the same lexer state stand together, and share their walks through the vocabulary.
    bool operator<(const Reading& other) const { return pair_key(lexer, row) < pair_key(other.lexer, other.row); }
  };

  // A state's key is whether it accepts, followed by its readings.
  std::size_t reading_count(State state) const { return states_[state].size() / 2; }
  Reading reading(State state, std::size_t index) const {
    return {states_[state][1 + 2 * index], states_[state][2 + 2 * index]};
  }

  Budget& budget() { return grammar_.regexes().budget(); }
  State intern(bool accepts);
  std::size_t end_of_group(State state, std::size_t first) const;
  State after_lexeme(State state, std::size_t first, Regex matched);
  State step(State state, std::uint8_t byte);
  std::uint32_t table(State state);
  void walk_below(std::uint32_t parent, State state);
  const TokenSet& crossing_tokens(State state);
  void limit_caches();

  std::mutex mutex_;
  Grammar grammar_;
  std::shared_ptr<const Vocabulary> vocabulary_;
  EarleyParser parser_;
  Lexer lexer_;
  Interner states_;

  Words tables_;  ///< 256 next states for each state that a walk has passed through.
  Words table_of_;
  std::unordered_map<State, TokenSet> crossing_tokens_;
  std::size_t crossing_bytes_ = 0;

  // Scratch space.
  std::vector<Reading> readings_;
  Words key_;
  std::vector<std::pair<State, std::uint32_t>> path_;
  std::vector<Token> accepted_;
};

}  // namespace dunnock::constraint
