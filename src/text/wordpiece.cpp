#include "text/wordpiece.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/utf8.h"

namespace dunnock::text {

WordPiece::WordPiece(Vocabulary vocabulary, Token unknown, std::size_t max_characters)
    : vocabulary_(std::move(vocabulary)), unknown_(unknown), max_characters_(max_characters) {
  for (Token token = 0; vocabulary_.contains(token); ++token) {
    longest_piece_ = std::max(longest_piece_, vocabulary_.piece(token).size());
  }
}

void WordPiece::encode(std::string_view word, Effort& effort, std::vector<Token>& tokens) const {
  const std::size_t characters = word.size() - std::ranges::count_if(word, base::is_utf8_continuation);
  const std::size_t before = tokens.size();
  if (characters <= max_characters_ && append_pieces(word, effort, tokens)) return;
  tokens.resize(before);
  tokens.push_back(unknown_);
}

bool WordPiece::append_pieces(std::string_view word, Effort& effort, std::vector<Token>& tokens) const {
  std::string piece;
  for (std::string_view prefix; !word.empty(); prefix = continuation_prefix) {
    piece.assign(prefix).append(word.substr(0, longest_piece_));
    Token token = no_token;
    for (; piece.size() > prefix.size(); piece.pop_back()) {
      const std::size_t length = piece.size() - prefix.size();
      if (length < word.size() && base::is_utf8_continuation(word[length])) continue;
      effort.spend_on_lookup(piece.size());
      token = vocabulary_.find_text(piece);
      if (token != no_token) break;
    }
    if (token == no_token) return false;
    tokens.push_back(token);
    word.remove_prefix(piece.size() - prefix.size());
  }
  return true;
}

}  // namespace dunnock::text
