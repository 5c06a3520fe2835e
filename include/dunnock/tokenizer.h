#pragma once

#include <cstddef>
#include <cstdint>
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

/// One text or a pair, as an embedding model or a cross-encoder takes it.
struct WrappedTokens {
  std::vector<Token> tokens = {};
  std::vector<std::uint8_t> types = {};  ///< For each token. A BERT's second text has type 1.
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

  /// Puts the model's special tokens around the ids of one text or a pair, such as `[CLS] first [SEP] second [SEP]`.
  /// How many it adds depends only on whether there is a second. By default it adds the beginning-of-text token, if the
  /// model wants one.
  virtual WrappedTokens wrap(std::span<const Token> first, std::optional<std::span<const Token>> second) const {
    WrappedTokens wrapped;
    if (const SpecialTokens& own = special(); own.add_begin && own.begin) wrapped.tokens.push_back(*own.begin);
    wrapped.tokens.insert(wrapped.tokens.end(), first.begin(), first.end());
    wrapped.types.resize(wrapped.tokens.size(), 0);
    if (second) wrapped.tokens.insert(wrapped.tokens.end(), second->begin(), second->end());
    wrapped.types.resize(wrapped.tokens.size(), 1);
    return wrapped;
  }
};

}  // namespace dunnock
