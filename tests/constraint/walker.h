#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/constraints.h"

namespace dunnock::test {

/// Token i < 256 is the byte i. An end token, another control token and `words` follow.
class WordTokenizer final : public Tokenizer {
 public:
  static constexpr Token end = 256;
  static constexpr Token marker = 257;

  explicit WordTokenizer(const std::vector<std::string>& words = {}) {
    for (int byte = 0; byte < 256; ++byte) tokens_.emplace_back(1, static_cast<char>(byte));
    tokens_.insert(tokens_.end(), {"<end>", "<marker>"});
    tokens_.insert(tokens_.end(), words.begin(), words.end());
  }

  std::size_t size() const override { return tokens_.size(); }
  std::vector<Token> encode(std::string_view text, const EncodeOptions&) const override {
    std::vector<Token> tokens(text.size());
    std::transform(text.begin(), text.end(), tokens.begin(), [](unsigned char byte) { return byte; });
    return tokens;
  }
  std::string_view bytes(Token token) const override { return tokens_.at(token); }
  bool is_control(Token token) const override { return token == end || token == marker; }
  const SpecialTokens& special() const override { return special_; }

 private:
  std::vector<std::string> tokens_;
  SpecialTokens special_ = {.end = {end}};
};

inline std::shared_ptr<const Tokenizer> byte_tokenizer() {
  static const auto tokenizer = std::make_shared<const WordTokenizer>();
  return tokenizer;
}

/// Goes through a constraint as decoding does, by its masks alone.
class Walker {
 public:
  explicit Walker(const std::shared_ptr<const Constraint>& constraint,
                  std::shared_ptr<const Tokenizer> tokenizer = byte_tokenizer())
      : tokenizer_(std::move(tokenizer)), state_(constraint->start(tokenizer_)) {}

  std::vector<Token> allowed() {
    const std::vector<std::uint32_t> bits = mask();
    std::vector<Token> tokens;
    for (Token token = 0; std::cmp_less(token, 32 * bits.size()); ++token) {
      if (has(bits, token)) tokens.push_back(token);
    }
    return tokens;
  }

  /// Byte by byte, up to the first that is not allowed.
  bool take(std::string_view text) {
    for (const Token token : tokenizer_->encode(text, {})) {
      if (!has(mask(), token)) return false;
      state_->advance(token);
    }
    return true;
  }

  ConstraintState* operator->() { return state_.get(); }
  ConstraintState& operator*() { return *state_; }

 private:
  static bool has(const std::vector<std::uint32_t>& bits, Token token) {
    return (bits[token / 32] >> (token % 32) & 1) != 0;
  }

  std::vector<std::uint32_t> mask() {
    std::vector<std::uint32_t> bits((tokenizer_->size() + 31) / 32);
    state_->allow(bits);
    return bits;
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::unique_ptr<ConstraintState> state_;
};

inline bool accepts(const std::shared_ptr<const Constraint>& constraint, std::string_view text) {
  Walker walker(constraint);
  return walker.take(text) && walker->complete();
}

inline std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

}  // namespace dunnock::test
