#include "text/added_tokens.h"

#include <algorithm>

#include "base/utf8.h"
#include "text/unicode.h"

namespace dunnock::text {
namespace {

bool stands_alone(std::string_view text, TextRange range) {
  return (range.begin == 0 || !is_word_character(last_character(text.substr(0, range.begin)))) &&
         (range.end == text.size() || !is_word_character(first_character(text.substr(range.end))));
}

/// The bytes from `at` to the next plain range. Drops the ranges that lie before.
std::size_t room_before_plain(std::span<const TextRange>& plain, std::size_t at) {
  while (!plain.empty() && plain.front().end <= at) plain = plain.subspan(1);
  if (plain.empty()) return SIZE_MAX;
  return plain.front().begin - std::min(at, plain.front().begin);
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  // Part of a character could match inside one, and leave invalid text on either side.
  std::erase_if(tokens_,
                [](const auto& token) { return token.content.empty() || !base::is_valid_utf8(token.content); });
  std::ranges::stable_sort(tokens_, {}, &AddedToken::content);
  tokens_.erase(std::ranges::unique(tokens_, {}, &AddedToken::content).begin(), tokens_.end());
  for (const AddedToken& token : tokens_) first_bytes_.set(static_cast<unsigned char>(token.content.front()));
}

std::vector<AddedMatch> AddedTokenFinder::find_all(std::string_view text, const EncodeOptions& options,
                                                   Effort& effort) const {
  std::vector<AddedMatch> matches;
  std::span<const TextRange> plain = options.plain;
  std::size_t taken = 0;
  for (std::size_t at = 0; at < text.size();) {
    const bool possible = first_bytes_[static_cast<unsigned char>(text[at])];
    const AddedToken* token =
        possible ? longest(text.substr(at), room_before_plain(plain, at), options.control_tokens, effort) : nullptr;
    if (token == nullptr) {
      ++at;
      continue;
    }
    TextRange range = {at, at + token->content.size()};
    at = range.end;
    if (token->single_word && !stands_alone(text, range)) continue;
    // As in `tokenizers`, a token of white space is found even where the token before has taken that space.
    range.begin = std::max(range.begin, taken);
    if (token->lstrip) range.begin -= trailing_space(text.substr(taken, range.begin - taken));
    if (token->rstrip) range.end = std::max(range.end, taken);
    if (token->rstrip) range.end += leading_space(text.substr(range.end));
    effort.spend(range.end - std::min(range.begin, range.end));
    matches.push_back({token->id, range});
    taken = range.end;
  }
  return matches;
}

const AddedToken* AddedTokenFinder::longest(std::string_view text, std::size_t room, bool control_tokens,
                                            Effort& effort) const {
  const AddedToken* best = nullptr;
  // The tokens from `first` to `last` start with the `length` bytes read so far, and are longer.
  auto first = tokens_.begin();
  auto last = tokens_.end();
  for (std::size_t length = 0; length < text.size() && first != last;) {
    effort.spend(1);
    const auto byte = static_cast<unsigned char>(text[length]);
    const auto byte_of = [&](const AddedToken& token) { return static_cast<unsigned char>(token.content[length]); };
    first = std::partition_point(first, last, [&](const auto& token) { return byte_of(token) < byte; });
    last = std::partition_point(first, last, [&](const auto& token) { return byte_of(token) == byte; });
    ++length;
    if (first == last || first->content.size() != length) continue;
    const bool wanted = control_tokens || first->kind != TokenKind::control;
    if (first->kind == TokenKind::word || (wanted && length <= room)) best = &*first;
    ++first;
  }
  return best;
}

}  // namespace dunnock::text
