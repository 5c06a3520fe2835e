#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "dunnock/tokenizer.h"

namespace dunnock::chat {

inline constexpr std::string_view spaces = " \t\r\n";

inline bool is_space(char byte) { return spaces.find(byte) != std::string_view::npos; }

/// The length of the longest end of `text` that is a start of `marker`, or all of it.
inline std::size_t overlap(std::string_view text, std::string_view marker) {
  std::size_t length = std::min(text.size(), marker.size());
  while (!text.ends_with(marker.substr(0, length))) --length;
  return length;
}

inline std::vector<Token> spell(const Tokenizer& tokenizer, std::string_view text) {
  return text.empty() ? std::vector<Token>() : tokenizer.encode(text, {.at_start = false});
}

/// The token that is `text`, if there is one.
inline std::optional<Token> single_token(const Tokenizer& tokenizer, std::string_view text) {
  const std::vector<Token> tokens = spell(tokenizer, text);
  return tokens.size() == 1 ? std::optional(tokens[0]) : std::nullopt;
}

}  // namespace dunnock::chat
