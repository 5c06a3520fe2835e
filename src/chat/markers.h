#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/tokenizer.h"

namespace dunnock::chat {

inline constexpr std::string_view spaces = " \t\r\n";

inline bool is_space(char byte) { return spaces.find(byte) != std::string_view::npos; }

/// Adds `byte` to `held`, and keeps only its longest end that is a start of `marker`, or all of it. Returns the rest.
inline std::string hold_back(std::string& held, char byte, std::string_view marker) {
  held += byte;
  std::size_t certain = 0;
  while (!marker.starts_with(std::string_view(held).substr(certain))) ++certain;
  std::string released = held.substr(0, certain);
  held.erase(0, certain);
  return released;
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
