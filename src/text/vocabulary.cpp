#include "text/vocabulary.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/checksum.h"
#include "base/fail.h"

namespace dunnock::text {
namespace {

constexpr std::size_t max_vocabulary_bytes = std::size_t{256} << 20;
constexpr std::size_t max_word_bytes = std::size_t{64} << 20;

/// Gemma has added tokens for these, which it met as ordinary text.
bool is_html_tag(std::string_view content) {
  constexpr auto names = std::to_array<std::string_view>(
      {"a",   "b",   "bbox",  "blockquote", "body", "caption", "code",   "div",   "em", "footer", "h1",   "h2",
       "h3",  "h4",  "h5",    "h6",         "html", "i",       "iframe", "img",   "li", "s",      "span", "strong",
       "sub", "sup", "table", "tbody",      "td",   "tfoot",   "th",     "thead", "tr", "u",      "ul"});
  content.remove_prefix(content.starts_with("</") ? 2 : 1);
  content.remove_suffix(1);
  return std::find(names.begin(), names.end(), content) != names.end();
}

std::size_t checked_bytes(std::span<const std::string_view> pieces) {
  if (pieces.size() > max_tokens) {
    fail(ErrorKind::unsupported, "the vocabulary has {} tokens, and the limit is {}", pieces.size(), max_tokens);
  }
  std::size_t total = 0;
  for (const std::string_view piece : pieces) {
    if (piece.size() > max_piece_bytes) {
      fail(ErrorKind::unsupported, "a token has {} bytes, and the limit is {}", piece.size(), max_piece_bytes);
    }
    total += piece.size();
  }
  if (total > max_vocabulary_bytes) {
    fail(ErrorKind::unsupported, "the vocabulary has {} bytes, and the limit is {}", total, max_vocabulary_bytes);
  }
  return total;
}

}  // namespace

TokenKind kind_of_added(std::string_view content) {
  if (content.size() < 3) return TokenKind::word;
  const bool tag = content.starts_with('<') && content.ends_with('>') && !is_html_tag(content);
  return tag || (content.starts_with('[') && content.ends_with(']')) ? TokenKind::marker : TokenKind::word;
}

void check_word_length(std::string_view word) {
  if (word.size() <= max_word_bytes) return;
  fail(ErrorKind::invalid_argument, "the text has a word that is longer than the limit of {} MiB",
       max_word_bytes >> 20);
}

Vocabulary::Vocabulary(std::span<const std::string_view> pieces, std::vector<TokenKind> kinds, Spelling spelling)
    : spelling_(spelling), kinds_(std::move(kinds)) {
  const std::size_t total = checked_bytes(pieces);
  for (Strings* strings : {&pieces_, &bytes_}) {
    strings->text.reserve(total);
    strings->starts.reserve(size() + 1);
  }
  slots_.assign(std::bit_ceil(2 * size()), no_token);
  for (Token token = 0; contains(token); ++token) {
    const std::string_view piece = pieces[token];
    pieces_.text += piece;
    pieces_.close();
    append_bytes(token);
    bytes_.close();
    if (kind(token) == TokenKind::unused) continue;
    Token& slot = slots_[slot_of(piece)];
    if (slot == no_token) slot = token;
  }
}

void Vocabulary::append_bytes(Token token) {
  const std::string_view piece = pieces_[token];
  const TokenKind kind = kinds_[token];
  if (kind == TokenKind::unused) return;
  const auto byte = kind == TokenKind::byte ? byte_of_piece(piece) : std::nullopt;
  if (byte) {
    bytes_.text += static_cast<char>(*byte);
    if (spelling_ == Spelling::sentencepiece) byte_tokens_[*byte] = token;
  } else if (kind == TokenKind::normal || (kind == TokenKind::word && spelling_ != Spelling::byte_level)) {
    append_unspelled(bytes_.text, piece, spelling_);
  } else {
    bytes_.text += piece;
  }
}

std::size_t Vocabulary::slot_of(std::string_view piece) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = base::KeyHash()(piece) & mask;
  while (slots_[slot] != no_token && pieces_[slots_[slot]] != piece) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace dunnock::text
