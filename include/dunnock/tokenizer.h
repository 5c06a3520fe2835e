#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/token.h"

namespace dunnock {

/// The bytes from `begin` up to `end`.
struct TextRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const TextRange&) const = default;
};

struct EncodeOptions {
  /// Whether a control token's spelling counts as that token. If not, it is ordinary text.
  bool control_tokens = true;
  /// Whether the text starts a sequence. If not, no prefix space is added: the ids spell what was given.
  bool at_start = true;
  /// Ascending ranges that are ordinary text whatever `control_tokens` says: no control token or other added marker
  /// (such as `</think>`) that overlaps one is matched.
  std::span<const TextRange> plain = {};
};

struct SpecialTokens {
  std::optional<Token> begin = {};  ///< The beginning-of-text token.
  bool add_begin = false;           ///< Whether the model wants it at position 0.
  std::vector<Token> end = {};      ///< Tokens that end a generation, the main one first.
};

/// Turns text into tokens and back. Every method is safe from any thread.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  virtual std::size_t size() const = 0;

  /// The ids of `text`, with no beginning or end token added.
  virtual std::vector<Token> encode(std::string_view text, const EncodeOptions& options) const = 0;

  /// The bytes that `token` stands for inside a text: a word marker is a space, a byte token is its byte, and a control
  /// token is its spelling. Empty for an id past `size()`, since models pad their vocabularies.
  virtual std::string_view bytes(Token token) const = 0;

  /// Whether `token` is a control token, which adds nothing to generated text.
  virtual bool is_control(Token token) const = 0;

  virtual const SpecialTokens& special() const = 0;

  /// `token` as the vocabulary spells it, such as "Ġthe", "▁the" or "<0x0A>".
  virtual std::string piece(Token token) const { return std::string(bytes(token)); }

  /// Whether the space that starts a sequence is the tokenizer's own, which detokenizing a whole text takes off again.
  virtual bool has_prefix_space() const { return false; }
};

}  // namespace dunnock
