#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token_mask.h"
#include "chat/markers.h"
#include "dunnock/constraint.h"

namespace dunnock::chat {

/// The text that the reply's parser sees for `token`. Of the control tokens, only its `markers` have any.
inline std::string_view parsed_text(const Tokenizer& tokenizer, std::span<const Token> markers, Token token) {
  const bool is_silent = tokenizer.is_control(token) && std::ranges::count(markers, token) == 0;
  return is_silent ? std::string_view() : tokenizer.bytes(token);
}

/// The tokens that end a marker and go on past it.
struct Overshoot {
  std::vector<Token> maybe = {};  ///< Given a start of the marker.
  std::vector<Token> always = {};
};

inline Overshoot overshoot_of(const Tokenizer& tokenizer, std::string_view marker) {
  Overshoot tokens;
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    const std::string_view before_last = bytes.substr(0, bytes.size() - 1);
    if (before_last.find(marker.back()) == std::string_view::npos) continue;
    tokens.maybe.push_back(token);
    if (before_last.find(marker) != std::string_view::npos) tokens.always.push_back(token);
  }
  return tokens;
}

/// Tokens that must come next. Markers are forced as tokens, not as text, since a model knows them in one spelling.
class ForcedTokens {
 public:
  ForcedTokens() = default;

  /// Each text is tokenized alone, since some markers would swallow the whitespace beside them.
  ForcedTokens(const Tokenizer& tokenizer, std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) {
      for (const Token token : spell(tokenizer, text)) tokens_.push_back(token);
    }
  }

  bool empty() const { return tokens_.empty(); }
  Token next() const { return tokens_.front(); }
  void pop() { tokens_.pop_front(); }

  std::string text(const Tokenizer& tokenizer) const {
    std::string text;
    for (const Token token : tokens_) text += tokenizer.bytes(token);
    return text;
  }

 private:
  std::deque<Token> tokens_;
};

/// The constraint whose states `start` makes, given a tokenizer.
template <class Start>
std::shared_ptr<const Constraint> constraint_from(Start start) {
  struct Made final : Constraint {
    explicit Made(Start given) : make(std::move(given)) {}
    std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& tokenizer) const override {
      return make(tokenizer);
    }
    Start make;
  };
  return std::make_shared<Made>(std::move(start));
}

/// A constraint's state, or none, that is copied with its owner.
class InnerState {
 public:
  InnerState() = default;
  InnerState(const Constraint& constraint, const std::shared_ptr<const Tokenizer>& tokenizer)
      : state_(constraint.start(tokenizer)) {}
  InnerState(const InnerState& other) : state_(other.state_ ? other.state_->clone() : nullptr) {}
  InnerState(InnerState&& other) noexcept = default;
  InnerState& operator=(InnerState other) {
    state_ = std::move(other.state_);
    return *this;
  }
  ~InnerState() = default;

  explicit operator bool() const { return state_ != nullptr; }
  ConstraintState* operator->() { return state_.get(); }
  ConstraintState& operator*() { return *state_; }

  /// Computes a whole mask, of at least `words` words.
  bool allows(Token token, std::size_t words) {
    std::vector<std::uint32_t> mask(std::max(words, base::mask_words(static_cast<std::size_t>(token) + 1)));
    state_->allow(mask);
    return base::is_allowed(mask, token);
  }

 private:
  std::unique_ptr<ConstraintState> state_;
};

}  // namespace dunnock::chat
