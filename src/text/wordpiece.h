#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "text/effort.h"
#include "text/vocabulary.h"

namespace dunnock::text {

/// BERT's model: it takes the longest token that fits, again and again. A word that cannot be finished is unknown.
class WordPiece {
 public:
  static constexpr std::size_t default_max_characters = 100;

  /// `unknown` is in the vocabulary. A word of more than `max_characters` is unknown.
  WordPiece(Vocabulary vocabulary, Token unknown, std::size_t max_characters);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  Token unknown() const { return unknown_; }
  std::size_t max_characters() const { return max_characters_; }

  /// Appends the tokens of `word`, which is valid UTF-8.
  void encode(std::string_view word, Effort& effort, std::vector<Token>& tokens) const;

 private:
  bool append_pieces(std::string_view word, Effort& effort, std::vector<Token>& tokens) const;

  Vocabulary vocabulary_;
  Token unknown_;
  std::size_t max_characters_;
  std::size_t longest_piece_ = 0;
};

}  // namespace dunnock::text
