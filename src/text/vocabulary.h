#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/token.h"
#include "text/spelling.h"

namespace dunnock::text {

inline constexpr Token no_token = -1;
inline constexpr std::size_t max_tokens = std::size_t{1} << 22;
inline constexpr std::size_t max_piece_bytes = 8192;

enum class TokenKind : std::uint8_t {
  normal,
  word,     ///< An added token that is ordinary text, such as a run of spaces.
  marker,   ///< An added token that gives structure and is printed, such as `</think>`.
  control,  ///< Gives structure and is not printed.
  byte,     ///< Such as `<0x0A>`.
  unused,   ///< Padding.
};

/// Whether an added token that is no control token is a `word` or a `marker`.
TokenKind kind_of_added(std::string_view content);

/// Keeps the places in a word within 32 bits. Encoding takes up to some 30 bytes of memory for each.
void check_word_length(std::string_view word);

/// Tokens by id and by piece, in a few flat arrays, since there may be hundreds of thousands to load.
class Vocabulary {
 public:
  Vocabulary() = default;
  Vocabulary(std::span<const std::string_view> pieces, std::vector<TokenKind> kinds, Spelling spelling);

  std::size_t size() const { return kinds_.size(); }
  bool contains(Token token) const { return token >= 0 && static_cast<std::size_t>(token) < size(); }
  Spelling spelling() const { return spelling_; }

  TokenKind kind(Token token) const { return kinds_[token]; }
  std::string_view piece(Token token) const { return pieces_[token]; }
  std::string_view bytes(Token token) const { return bytes_[token]; }

  /// The lowest id with this piece, or `no_token`.
  Token find(std::string_view piece) const { return slots_[slot_of(piece)]; }
  /// The same for a piece of a word. Markers and control tokens come from matching added tokens alone, or else ordinary
  /// text could forge them.
  Token find_text(std::string_view piece) const {
    const Token token = find(piece);
    return token != no_token && (kind(token) == TokenKind::normal || kind(token) == TokenKind::word) ? token : no_token;
  }

  /// The token such as `<0x0A>` on which SentencePiece falls back for a byte, or `no_token`.
  Token byte_token(char byte) const { return byte_tokens_[static_cast<unsigned char>(byte)]; }
  bool has_byte_tokens(std::string_view text) const {
    return std::ranges::all_of(text, [&](char byte) { return byte_token(byte) != no_token; });
  }

 private:
  struct Strings {
    std::string text;
    std::vector<std::uint32_t> starts = {0};

    void close() { starts.push_back(static_cast<std::uint32_t>(text.size())); }
    std::string_view operator[](Token i) const { return {text.data() + starts[i], starts[i + 1] - starts[i]}; }
  };

  void append_bytes(Token token);
  /// Where `piece` is, or the free slot where it belongs.
  std::size_t slot_of(std::string_view piece) const;

  Spelling spelling_ = Spelling::byte_level;
  std::vector<TokenKind> kinds_;
  Strings pieces_;
  Strings bytes_;
  std::vector<Token> slots_ = {no_token};
  std::vector<Token> byte_tokens_ = std::vector<Token>(256, no_token);
};

}  // namespace dunnock::text
