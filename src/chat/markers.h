#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/tokenizer.h"

namespace dunnock::chat {

inline constexpr std::string_view spaces = " \t\r\n";

inline bool is_space(char byte) { return spaces.find(byte) != std::string_view::npos; }

inline std::string_view trim_start(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(spaces), text.size()));
}

/// The length of the longest end of `text` that is a start of `marker`, and not all of it.
inline std::size_t overlap(std::string_view text, std::string_view marker) {
  std::size_t length = marker.empty() ? 0 : marker.size() - 1;
  while (!text.ends_with(marker.substr(0, length))) --length;
  return length;
}

/// The end of a streamed text, held back while it may be a marker, or whitespace that a marker would remove.
struct HeldText {
  std::string space = {};  ///< It comes before `held`.
  std::string held = {};
  bool has_text = false;        ///< Whether anything has been released.
  bool follows_marker = false;  ///< Whether nothing has been released since a marker, which trims the text's start.

  /// Takes a byte where only whitespace may come before `marker`. Returns whether that still holds.
  bool keeps_to(std::string_view marker, char byte) {
    (held.empty() && is_space(byte) ? space : held) += byte;
    return marker.starts_with(held);
  }

  /// Takes a byte, and releases all that cannot be a start of `marker`. Returns whether the marker is whole.
  bool seek(std::string_view marker, char byte, std::string& out) {
    held += byte;
    std::size_t certain = 0;
    while (!marker.starts_with(std::string_view(held).substr(certain))) ++certain;
    release(std::string_view(held).substr(0, certain), out);
    held.erase(0, certain);
    return held == marker;
  }

  /// Appends `bytes` to `out`, except for the whitespace at their end.
  void release(std::string_view bytes, std::string& out) {
    for (const char byte : bytes) {
      if (is_space(byte)) {
        space += byte;
        continue;
      }
      if (has_text || !follows_marker) out += space;
      space.clear();
      out += byte;
      has_text = true;
      follows_marker = false;
    }
  }
};

inline std::vector<Token> spell(const Tokenizer& tokenizer, std::string_view text) {
  return text.empty() ? std::vector<Token>() : tokenizer.encode(text, {.at_start = false});
}

/// The control tokens that `markers` are spelled with. They add nothing to a piece's text.
inline std::vector<Token> control_markers(const Tokenizer& tokenizer, std::span<const std::string_view> markers) {
  std::vector<Token> tokens;
  for (const std::string_view marker : markers) {
    for (const Token token : spell(tokenizer, marker)) {
      if (tokenizer.is_control(token)) tokens.push_back(token);
    }
  }
  return tokens;
}

/// The token that is `text`, if there is one.
inline std::optional<Token> single_token(const Tokenizer& tokenizer, std::string_view text) {
  const std::vector<Token> tokens = spell(tokenizer, text);
  return tokens.size() == 1 ? std::optional(tokens[0]) : std::nullopt;
}

}  // namespace dunnock::chat
