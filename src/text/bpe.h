#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/checksum.h"
#include "dunnock/tokenizer.h"
#include "text/merges.h"
#include "text/vocabulary.h"

namespace dunnock::text {

struct BpeOptions {
  bool ignore_merges = false;  ///< A word that is a token is that token.
  Token unknown = no_token;    ///< For a character with neither a token nor byte tokens. Without it, that is left out.
  bool fuse_unknown = false;   ///< A run of such characters is one token.
};

/// Byte-pair encoding: the model that turns one word into tokens.
class Bpe {
 public:
  Bpe() = default;
  Bpe(Vocabulary vocabulary, Merges merges, const BpeOptions& options);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const Merges& merges() const { return merges_; }
  const BpeOptions& options() const { return options_; }
  Token unknown() const { return options_.unknown; }

 private:
  friend class WordEncoder;

  Vocabulary vocabulary_;
  Merges merges_;
  BpeOptions options_;
  /// The bytes that some token has just before a word marker. After any other byte, a marker starts a new token.
  std::bitset<256> before_marker_;
};

/// Appends the tokens of word after word, in time n log n for a word of n characters.
class WordEncoder {
 public:
  WordEncoder(const Bpe& bpe, std::vector<Token>& tokens) : bpe_(bpe), tokens_(tokens) {}

  /// `word` is valid UTF-8 in the vocabulary's spelling.
  void encode(std::string_view word);

 private:
  /// One for each byte of the word. Those where a token starts form a list.
  struct Symbol {
    Token token;
    std::uint32_t previous;
    std::uint32_t next;  ///< 0 once the symbol has been merged into the one before.
  };
  struct Candidate {
    std::uint64_t order;  ///< The rank, then the place where the pair starts.
    std::uint32_t end;
    Token token;

    bool operator<(const Candidate& other) const { return order > other.order; }
  };

  std::string_view without_unspellable(std::string_view word);
  void encode_remembering(std::string_view word);
  void merge(std::string_view word);
  void propose(std::string_view word, std::uint32_t left);
  void emit(std::string_view word);

  const Bpe& bpe_;
  std::vector<Token>& tokens_;
  std::vector<Symbol> symbols_;
  std::vector<Candidate> heap_;
  std::string kept_;
  /// Where in `tokens_` a word's tokens already stand.
  std::unordered_map<std::string, TextRange, base::KeyHash> seen_;
};

}  // namespace dunnock::text
