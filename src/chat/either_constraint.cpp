#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "chat/constraint_parts.h"
#include "chat/reply_constraints.h"

namespace dunnock::chat {
namespace {

/// Follows both languages side by side, until a token belongs to only one.
class EitherState final : public ConstraintState {
 public:
  EitherState(const Constraint& first, const Constraint& second, const std::shared_ptr<const Tokenizer>& tokenizer)
      : states_{InnerState(first, tokenizer), InnerState(second, tokenizer)}, mask_words_(mask_words(*tokenizer)) {}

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

}  // namespace

std::shared_ptr<const Constraint> either_constraint(std::shared_ptr<const Constraint> first,
                                                    std::shared_ptr<const Constraint> second) {
  return constraint_from([first = std::move(first), second = std::move(second)](const auto& tokenizer) {
    return std::make_unique<EitherState>(*first, *second, tokenizer);
  });
}

}  // namespace dunnock::chat
