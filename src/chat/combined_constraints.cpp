#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/token_mask.h"
#include "chat/constraint_parts.h"
#include "chat/reply_constraints.h"

namespace dunnock::chat {
namespace {

/// Follows both languages side by side, until a token belongs to only one.
class EitherState final : public ConstraintState {
 public:
  EitherState(const Constraint& first, const Constraint& second, const std::shared_ptr<const Tokenizer>& tokenizer)
      : states_{InnerState(first, tokenizer), InnerState(second, tokenizer)},
        mask_words_(base::mask_words(tokenizer->size())) {}

  void allow(std::span<std::uint32_t> mask) override {
    if (!undecided()) {
      chosen()->allow(mask);
      return;
    }
    std::vector<std::uint32_t> second(mask.size());
    states_[0]->allow(mask);
    states_[1]->allow(second);
    for (std::size_t i = 0; i < mask.size(); ++i) mask[i] |= second[i];
  }

  bool complete() override {
    return std::any_of(states_.begin(), states_.end(), [](InnerState& state) { return state && state->complete(); });
  }

  void advance(Token token) override {
    for (InnerState& state : states_) {
      if (undecided() && !state.allows(token, mask_words_)) state = {};
      if (state) state->advance(token);
    }
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<EitherState>(*this); }

  std::string forced_text() override { return undecided() ? "" : chosen()->forced_text(); }

 private:
  bool undecided() const { return states_[0] && states_[1]; }
  InnerState& chosen() { return states_[states_[0] ? 0 : 1]; }

  std::array<InnerState, 2> states_;
  std::size_t mask_words_;
};

class BothState final : public ConstraintState {
 public:
  BothState(const Constraint& first, const Constraint& second, const std::shared_ptr<const Tokenizer>& tokenizer)
      : first_(first, tokenizer), second_(second, tokenizer) {}

  void allow(std::span<std::uint32_t> mask) override {
    std::vector<std::uint32_t> other(mask.size());
    first_->allow(mask);
    second_->allow(other);
    for (std::size_t i = 0; i < mask.size(); ++i) mask[i] &= other[i];
  }

  bool complete() override { return first_->complete() && second_->complete(); }

  void advance(Token token) override {
    first_->advance(token);
    second_->advance(token);
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<BothState>(*this); }

  std::string forced_text() override {
    std::string text = first_->forced_text();
    return text.empty() ? second_->forced_text() : text;
  }

 private:
  InnerState first_;
  InnerState second_;
};

}  // namespace

std::shared_ptr<const Constraint> either_constraint(std::shared_ptr<const Constraint> first,
                                                    std::shared_ptr<const Constraint> second) {
  return constraint_from([first = std::move(first), second = std::move(second)](const auto& tokenizer) {
    return std::make_unique<EitherState>(*first, *second, tokenizer);
  });
}

std::shared_ptr<const Constraint> both_constraint(std::shared_ptr<const Constraint> first,
                                                  std::shared_ptr<const Constraint> second) {
  if (!first || !second) return first ? first : second;
  return constraint_from([first = std::move(first), second = std::move(second)](const auto& tokenizer) {
    return std::make_unique<BothState>(*first, *second, tokenizer);
  });
}

std::shared_ptr<const Constraint> constraint_after(std::string_view start, std::shared_ptr<const Constraint> constraint,
                                                   const std::shared_ptr<const Tokenizer>& tokenizer) {
  std::vector<Token> tokens = tokenizer->encode(start, {.control_tokens = false, .at_start = false});
  InnerState trial(*constraint, tokenizer);
  for (const Token token : tokens) {
    if (!trial || !trial.allows(token, base::mask_words(tokenizer->size()))) return constraint;
    trial->advance(token);
  }
  return constraint_from([tokens = std::move(tokens), constraint = std::move(constraint)](const auto& its_tokenizer) {
    std::unique_ptr<ConstraintState> state = constraint->start(its_tokenizer);
    for (const Token token : tokens) state->advance(token);
    return state;
  });
}

}  // namespace dunnock::chat
