#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace dunnock::base {

inline constexpr char32_t replacement_character = 0xFFFD;
inline constexpr std::string_view replacement_utf8 = "\xEF\xBF\xBD";

enum class Utf8Status : std::uint8_t {
  valid,
  unfinished,  ///< The text ends inside what may yet become a character.
  invalid,     ///< These bytes can never form a character.
};

struct Utf8Char {
  char32_t code = replacement_character;  ///< U+FFFD unless valid.
  std::size_t length = 1;                 ///< Bytes taken, at least one.
  Utf8Status status = Utf8Status::invalid;
};

/// The first character of `text`, which must not be empty. A bad sequence is cut as Python and Rust cut it.
constexpr Utf8Char decode_utf8(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, Utf8Status::valid};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const std::size_t length = 2 + std::size_t{lead >= 0xE0} + std::size_t{lead >= 0xF0};
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = 0x80;
  unsigned high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xF4) high = 0x8F;
  char32_t code = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if (i == text.size()) return {replacement_character, i, Utf8Status::unfinished};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {replacement_character, i, Utf8Status::invalid};
    code = (code << 6) | (byte & 0x3FU);
    low = 0x80;
    high = 0xBF;
  }
  return {code, length, Utf8Status::valid};
}

constexpr bool is_utf8_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// Appends one character. A surrogate or a code past U+10FFFF becomes U+FFFD.
void append_utf8(std::string& text, char32_t code);
std::string encode_utf8(char32_t code);

/// The length of the longest prefix that is made of whole, valid characters.
std::size_t valid_utf8_prefix(std::string_view text);
inline bool is_valid_utf8(std::string_view text) { return valid_utf8_prefix(text) == text.size(); }

/// `text` with each bad or unfinished sequence replaced by one U+FFFD.
std::string repair_utf8(std::string_view text);

/// A stranger's text made fit for a one-line message: control characters escaped, and cut after `limit` bytes.
std::string printable(std::string_view text, std::size_t limit = 120);

}  // namespace dunnock::base
