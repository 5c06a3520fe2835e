#include "text/unigram.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::text {
namespace {

/// How far below the worst token an unknown character scores.
constexpr double unknown_penalty = 10;

}  // namespace

double score_as_read(double score) {
  if (!(std::abs(score) > 1e-4 && std::abs(score) < 1e15)) return score;
  // The library rounds twice: the digits to a double, and then their quotient by a power of ten.
  std::array<char, 32> text{};
  const char* end =
      std::to_chars(text.data(), text.data() + text.size(), std::abs(score), std::chars_format::fixed).ptr;
  std::uint64_t digits = 0;
  double scale = 1;
  bool in_fraction = false;
  for (const char letter : std::string_view(text.data(), end)) {
    if (in_fraction) scale *= 10;
    in_fraction = in_fraction || letter == '.';
    if (letter != '.') digits = 10 * digits + (letter - '0');
  }
  return std::copysign(static_cast<double>(digits) / scale, score);
}

Unigram::Unigram(Vocabulary vocabulary, std::vector<double> scores, Token unknown)
    : vocabulary_(std::move(vocabulary)), scores_(std::move(scores)), unknown_(unknown) {
  scores_.resize(std::min(scores_.size(), vocabulary_.size()));
  std::optional<double> lowest;
  for (Token token = 0; std::cmp_less(token, scores_.size()); ++token) {
    const std::string_view piece = vocabulary_.piece(token);
    if (vocabulary_.kind(token) == TokenKind::unused || piece.empty()) continue;
    lowest = std::min(lowest.value_or(scores_[token]), scores_[token]);
    std::size_t& longest = longest_piece_[static_cast<unsigned char>(piece.front())];
    longest = std::max(longest, piece.size());
  }
  unknown_score_ = lowest.value_or(0) - unknown_penalty;
}

void Unigram::encode(std::string_view word, Effort& effort, std::vector<Token>& tokens) const {
  check_word_length(word);
  const std::vector<Path> paths = best_paths(word, effort);
  const auto first = std::ssize(tokens);
  for (std::size_t end = word.size(); end > 0;) {
    std::size_t start = end - paths[end].length;
    if (paths[end].token != no_token) {
      tokens.push_back(paths[end].token);
    } else {
      while (start > 0 && paths[start].token == no_token) start -= paths[start].length;
      append_unknown_reversed(word.substr(start, end - start), tokens);
    }
    end = start;
  }
  std::reverse(tokens.begin() + first, tokens.end());
}

std::vector<Unigram::Path> Unigram::best_paths(std::string_view word, Effort& effort) const {
  std::vector<Path> paths(word.size() + 1);
  for (std::size_t start = 0; start < word.size();) {
    const auto offer = [&](std::size_t length, Token token, double score) {
      const Path path = {score + paths[start].score, static_cast<std::uint32_t>(length), token};
      Path& best = paths[start + length];
      if (best.length == 0 || path.score > best.score) best = path;
    };
    const std::string_view rest = word.substr(start);
    const std::size_t character = base::decode_utf8(rest).length;
    const std::size_t longest = std::min(rest.size(), longest_piece_[static_cast<unsigned char>(rest.front())]);
    bool known = false;
    for (std::size_t length = character; length <= longest; ++length) {
      if (length < rest.size() && base::is_utf8_continuation(rest[length])) continue;
      effort.spend_on_lookup(length);
      const Token token = vocabulary_.find_text(rest.substr(0, length));
      if (token == no_token || std::cmp_greater_equal(token, scores_.size())) continue;
      offer(length, token, scores_[token]);
      known = known || length == character;
    }
    if (!known) offer(character, no_token, unknown_score_);
    start += character;
  }
  return paths;
}

void Unigram::append_unknown_reversed(std::string_view text, std::vector<Token>& tokens) const {
  if (vocabulary_.has_byte_tokens(text)) {
    for (auto byte = text.rbegin(); byte != text.rend(); ++byte) tokens.push_back(vocabulary_.byte_token(*byte));
  } else if (unknown_ != no_token) {
    tokens.push_back(unknown_);
  } else {
    fail(ErrorKind::invalid_argument, "the tokenizer has no token for '{}', and no unknown token",
         base::printable(text));
  }
}

}  // namespace dunnock::text
