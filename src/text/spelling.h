#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dunnock::text {

/// How a vocabulary writes text.
enum class Spelling : std::uint8_t {
  byte_level,     ///< Each byte is a printable character, as in GPT-2: " é" is "ĠÃ©".
  sentencepiece,  ///< A space is the word marker, and a byte may have a token such as "<0x0A>".
  wordpiece,      ///< Words have no spaces, and a piece that continues one starts with "##".
};

inline constexpr std::string_view word_marker = "▁";
inline constexpr std::string_view continuation_prefix = "##";

void append_byte_level(std::string& piece, std::string_view bytes);

/// Appends what `piece` stands for. A piece that is not in the byte-level alphabet stands for itself.
void append_unspelled(std::string& bytes, std::string_view piece, Spelling spelling);

/// The byte of a piece such as "<0x0A>".
std::optional<std::uint8_t> byte_of_piece(std::string_view piece);

}  // namespace dunnock::text
