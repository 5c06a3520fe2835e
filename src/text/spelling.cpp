#include "text/spelling.h"

#include <array>

#include "base/ascii.h"
#include "base/utf8.h"

namespace dunnock::text {
namespace {

/// Visible Latin-1 characters stand for themselves, and the other 68 bytes take the codes from U+0100 on.
struct ByteAlphabet {
  std::array<char16_t, 256> code_of{};
  std::array<std::int16_t, 256 + 68> byte_of{};

  constexpr ByteAlphabet() {
    byte_of.fill(-1);
    char16_t spare = 256;
    for (char16_t byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of[byte] = visible ? byte : spare++;
      byte_of[code_of[byte]] = static_cast<std::int16_t>(byte);
    }
  }
};

constexpr ByteAlphabet alphabet;

void append_from_byte_level(std::string& bytes, std::string_view piece) {
  const std::size_t start = bytes.size();
  for (std::string_view rest = piece; !rest.empty();) {
    const base::Utf8Char character = base::decode_utf8(rest);
    if (character.code >= alphabet.byte_of.size() || alphabet.byte_of[character.code] < 0) {
      bytes.resize(start);
      bytes += piece;
      return;
    }
    bytes += static_cast<char>(alphabet.byte_of[character.code]);
    rest.remove_prefix(character.length);
  }
}

void append_from_sentencepiece(std::string& bytes, std::string_view piece) {
  for (auto at = piece.find(word_marker); at != std::string_view::npos; at = piece.find(word_marker)) {
    bytes += piece.substr(0, at);
    bytes += ' ';
    piece.remove_prefix(at + word_marker.size());
  }
  bytes += piece;
}

}  // namespace

void append_byte_level(std::string& piece, std::string_view bytes) {
  for (const char byte : bytes) {
    const char16_t code = alphabet.code_of[static_cast<unsigned char>(byte)];
    if (code < 0x80) {
      piece += byte;
    } else {
      base::append_utf8(piece, code);
    }
  }
}

void append_unspelled(std::string& bytes, std::string_view piece, Spelling spelling) {
  if (spelling == Spelling::byte_level) {
    append_from_byte_level(bytes, piece);
  } else if (spelling == Spelling::sentencepiece) {
    append_from_sentencepiece(bytes, piece);
  } else if (piece.starts_with(continuation_prefix)) {
    bytes += piece.substr(continuation_prefix.size());
  } else {
    bytes.append(" ").append(piece);
  }
}

std::optional<std::uint8_t> byte_of_piece(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  return base::parse_integer<std::uint8_t>(piece.substr(3, 2), 16);
}

}  // namespace dunnock::text
