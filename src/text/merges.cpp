#include "text/merges.h"

#include <bit>

namespace dunnock::text {

Merges::Merges(const Vocabulary& vocabulary, std::size_t count) : of_token_(vocabulary.size(), none) {
  list_.reserve(count);
}

Merges::Merges(std::span<const float> scores) : by_scores_(true) {
  of_token_.reserve(scores.size());
  for (const float score : scores) {
    // The bits of negative numbers already rise as the numbers fall. Adding zero makes -0 equal to 0.
    const auto bits = std::bit_cast<std::uint32_t>(score + 0.0F);
    of_token_.push_back(bits >> 31 != 0 ? bits : 0x7FFFFFFFU - bits);
  }
}

bool Merges::add(const Vocabulary& vocabulary, std::string_view left, std::string_view right) {
  const Token token = vocabulary.find(joined_.assign(left).append(right));
  if (token == no_token) return false;
  // A repeated merge replaces the earlier one, so a token's chain is never longer than its piece.
  for (std::uint32_t* link = &of_token_[token]; *link != none; link = &list_[*link].earlier) {
    if (list_[*link].seam != left.size()) continue;
    *link = list_[*link].earlier;
    break;
  }
  list_.push_back({of_token_[token], static_cast<std::uint32_t>(left.size())});
  of_token_[token] = static_cast<std::uint32_t>(list_.size() - 1);
  return true;
}

std::optional<std::uint32_t> Merges::rank(Token token, std::size_t seam) const {
  if (by_scores_) return of_token_[token];
  for (std::uint32_t i = of_token_[token]; i != none; i = list_[i].earlier) {
    if (list_[i].seam == seam) return i;
  }
  return std::nullopt;
}

std::vector<std::string> Merges::spelled(const Vocabulary& vocabulary) const {
  std::vector<std::string> lines(list_.size());
  for (Token token = 0; vocabulary.contains(token); ++token) {
    for (std::uint32_t i = of_token_[token]; i != none; i = list_[i].earlier) {
      lines[i] = std::string(vocabulary.piece(token)).insert(list_[i].seam, 1, ' ');
    }
  }
  std::erase(lines, "");
  return lines;
}

std::vector<float> Merges::scores() const {
  std::vector<float> scores(of_token_.size(), -1e9F);
  for (std::size_t token = 0; token < scores.size(); ++token) {
    for (std::uint32_t i = of_token_[token]; i != none; i = list_[i].earlier) scores[token] = -static_cast<float>(i);
  }
  return scores;
}

}  // namespace dunnock::text
