#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "base/checksum.h"
#include "base/utf8.h"
#include "constraint/grammar_constraint.h"
#include "constraint/walker.h"
#include "fuzz/fuzz.h"

// What the targets for constraints share: random walks through the masks of what they have compiled.
namespace dunnock::fuzz {

/// It keeps refusals quick, so an input that is slow shows work that the budget misses.
inline constexpr std::size_t small_budget = 300'000;

/// Beside the bytes: runs for each slice, words that cross lexemes, and words that split characters.
inline const std::shared_ptr<const Tokenizer>& small_vocabulary() {
  static const std::shared_ptr<const Tokenizer> tokenizer = std::make_shared<const test::WordTokenizer>(
      std::vector<std::string>{"00",  "123",  "ab",  "aa",  "abcabc", "Ab",    " a",    "a_b",    "a-b.",
                               "1.5", "e-",   "a@b", "é",   "語a",    "😀",    "a\xC3", "\xA9\"", "\xE8\xAA",
                               "  ",  "\n  ", "{\"", "\":", "\": \"", "\",\"", "\"}",   "\"]",    "a\"",
                               "[[",  "]]",   "}}",  "},{", "1,",     "\\n",   "\\u00", "true",   "null,",
                               "((",  "))",   "1+",  "a)",  "ab",     "\"\"",  "0}",    "\\ud83d"});
  return tokenizer;
}

inline bool takes(ConstraintState& state, std::string_view bytes) {
  const auto ahead = state.clone();
  try {
    for (const unsigned char byte : bytes) ahead->advance(byte);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_argument) throw;
    return false;
  }
  return true;
}

/// Masks come from tries and slices, and steps from the automaton alone, so each checks the other.
inline Token pick_and_check(test::Walker& walker, const std::vector<Token>& allowed, std::mt19937& random) {
  const Tokenizer& tokenizer = *small_vocabulary();
  const auto first_word = std::size_t{test::WordTokenizer::marker} + 1;
  const auto word = static_cast<Token>(first_word + random() % (tokenizer.size() - first_word));
  const bool in_mask = std::binary_search(allowed.begin(), allowed.end(), word);
  require(in_mask == takes(*walker, tokenizer.bytes(word)), "the mask and the steps disagree");
  if (in_mask && random() % 2 == 0) return word;
  // Closing punctuation is favoured, so that texts end.
  const Token closer = static_cast<unsigned char>("\"\"}])"[random() % 5]);
  return std::binary_search(allowed.begin(), allowed.end(), closer) ? closer : allowed[random() % allowed.size()];
}

/// Compiles `source`, and returns the sentences that walks came upon.
inline std::vector<std::string> sentences_of(std::string_view source, bool is_json,
                                             const std::function<constraint::Symbol(constraint::Grammar&)>& build) {
  constraint::Grammar grammar;
  grammar.regexes().budget() = constraint::Budget(small_budget);
  if (!grammar.finish(build(grammar))) return {};
  const auto compiled = make_constraint(std::move(grammar), is_json, 4 * small_budget);
  std::mt19937 random(static_cast<std::uint32_t>(base::hash64(source, 0)));
  std::vector<std::string> sentences;
  for (int walk = 0; walk < 2; ++walk) {
    test::Walker walker(compiled, small_vocabulary());
    std::string text;
    for (int step = 0; step < 24; ++step) {
      const std::vector<Token> allowed = walker.allowed();
      if (walker->complete()) {
        require(base::is_valid_utf8(text), "a sentence is not UTF-8");
        sentences.push_back(text);
      }
      require(walker->complete() || !allowed.empty(), "a dead end");
      if (allowed.empty()) break;
      if (step % 8 == 0) require(takes(*walker, walker->forced_text()), "forced text is not allowed");
      const Token token = pick_and_check(walker, allowed, random);
      require(takes(*walker, small_vocabulary()->bytes(token)), "an allowed token is not accepted");
      walker->advance(token);
      text += small_vocabulary()->bytes(token);
    }
  }
  return sentences;
}

}  // namespace dunnock::fuzz
