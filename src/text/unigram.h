#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/effort.h"
#include "text/vocabulary.h"

namespace dunnock::text {

/// `score` as `tokenizers` has it after reading it from JSON, which can change its last bit. That bit decides between
/// cuts that would otherwise tie, such as those of a row of dots.
double score_as_read(double score);

/// SentencePiece's default model: of all ways to cut a word into tokens, it takes the one with the highest total score.
class Unigram {
 public:
  /// The scores are finite. Tokens past the last score are never part of a word.
  Unigram(Vocabulary vocabulary, std::vector<double> scores, Token unknown);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  std::span<const double> scores() const { return scores_; }
  Token unknown() const { return unknown_; }

  /// Appends the tokens of `word`, which is valid UTF-8.
  void encode(std::string_view word, Effort& effort, std::vector<Token>& tokens) const;

 private:
  /// The best way to spell a word up to some place.
  struct Path {
    double score = 0;
    std::uint32_t length = 0;  ///< Of its last token. 0 while there is none.
    Token token = no_token;    ///< `no_token` for an unknown character.
  };

  std::vector<Path> best_paths(std::string_view word, Effort& effort) const;
  void append_unknown_reversed(std::string_view text, std::vector<Token>& tokens) const;

  Vocabulary vocabulary_;
  std::vector<double> scores_;
  Token unknown_;
  double unknown_score_ = 0;
  std::array<std::size_t, 256> longest_piece_{};  ///< By its first byte.
};

}  // namespace dunnock::text
