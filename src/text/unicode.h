#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Unicode as the `tokenizers` library has it. All text here is valid UTF-8.
namespace dunnock::text {

char32_t first_character(std::string_view text);
char32_t last_character(std::string_view text);

bool is_space(char32_t code);
/// The number of bytes of white space at the start of `text`, and at its end.
std::size_t leading_space(std::string_view text);
std::size_t trailing_space(std::string_view text);

/// A letter, mark, digit or connector.
bool is_word_character(char32_t code);

/// All of ASCII's signs count.
bool is_punctuation(char32_t code);
/// A control, format or private-use character.
bool is_control(char32_t code);
bool is_nonspacing_mark(char32_t code);
bool is_chinese(char32_t code);
char32_t to_lowercase(char32_t code);

/// The bytes of the first grapheme cluster of `text`, which is not empty.
std::size_t grapheme_length(std::string_view text);

enum class NormalForm : std::uint8_t { nfc, nfd, nfkc, nfkd };

std::string to_normal_form(std::string_view text, NormalForm form);

/// Patterns must see Unicode 16, whatever PCRE2 was built with. This gives a copy of `text` in which each character
/// that PCRE2 may misjudge is an old one of the same category and length, or nothing if `text` has no such character.
std::optional<std::string> with_stand_ins(std::string_view text);

}  // namespace dunnock::text
