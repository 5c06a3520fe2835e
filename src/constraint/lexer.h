#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "constraint/regex/regex.h"
#include "constraint/vocabulary.h"

namespace dunnock::constraint {

/// What a state of the lexer decides about the next token, whatever the parser's state.
struct LexerMask {
  /// A lexeme can end after trie node `node`, and only the parser can judge some of the tokens below it.
  struct Exit {
    std::uint32_t node = 0;
    Regex state = no_text;
  };

  /// The tokens that stay within a lexeme.
  std::vector<const TokenBits*> slices = {};
  TokenSet tokens = {};
  std::vector<Exit> exits = {};
};

/// Walks the vocabulary's tries from states of the lexer, and remembers the results.
class Lexer {
 public:
  Lexer(RegexPool& pool, const Vocabulary& vocabulary);

  const LexerMask& mask(Regex state);

  std::size_t cached_bytes() const { return mask_bytes_ + 4 * tables_.size(); }
  void drop_caches();

 private:
  /// How a state takes runs of a slice's characters.
  struct Reach {
    std::uint32_t length = 0;  ///< Every run of this length is taken.
    bool is_exact = false;     ///< And no longer one is, even across the end of a lexeme.
  };

  /// Where one character of a slice leads.
  struct Fanout {
    std::vector<Regex> targets = {};
    bool rejects_some = false;
  };

  std::uint32_t table(Regex state) {
    return state < table_of_.size() && table_of_[state] != 0 ? table_of_[state] : add_table(state);
  }
  std::uint32_t add_table(Regex state);
  const Fanout& fanout(Regex state, std::size_t slice);
  Reach reach(Regex state, std::size_t slice);
  void add_slice(Regex state, std::size_t slice, LexerMask& mask);
  void walk(Regex state, const Slice& slice, std::uint32_t accepted_length, LexerMask& mask);

  RegexPool& pool_;
  const Vocabulary& vocabulary_;
  std::vector<Regex> slice_characters_;  ///< One character of each slice, as bytes.

  /// 256 entries for each state that has been walked: twice the next state, plus 1 if a lexeme can end there.
  Words tables_;
  Words table_of_;
  std::unordered_map<std::uint64_t, Fanout> fanouts_;
  std::unordered_map<Regex, LexerMask> masks_;
  std::size_t mask_bytes_ = 0;

  // Scratch space for a walk.
  Words path_;
  std::vector<Token> accepted_;
  std::vector<LexerMask::Exit> open_exits_;
};

}  // namespace dunnock::constraint
