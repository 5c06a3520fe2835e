#include <algorithm>
#include <vector>

#include "chat/constraint_parts.h"
#include "chat/reply_constraints.h"
#include "chat/thinking_splitter.h"

namespace dunnock::chat {
namespace {

using Phase = ThinkingSplitter::Phase;

struct Rules {
  ThinkingFormat format;
  std::optional<std::size_t> budget;
  std::shared_ptr<const Constraint> answer;
};

/// What all states of one text share.
struct ThinkingSetting {
  ThinkingSetting(Rules its_rules, std::shared_ptr<const Tokenizer> its_tokenizer)
      : rules(std::move(its_rules)), tokenizer(std::move(its_tokenizer)) {
    for (const std::string& marker : {rules.format.open, rules.format.close}) {
      for (const Token token : spell(*tokenizer, marker)) marker_tokens.push_back(token);
    }
    for (Token token = 0; rules.answer && std::cmp_less(token, tokenizer->size()); ++token) {
      const std::string_view bytes = tokenizer->bytes(token);
      const std::string_view before_last = bytes.substr(0, bytes.size() - 1);
      if (before_last.find(rules.format.close.back()) != std::string_view::npos) may_overshoot.push_back(token);
      if (before_last.find(rules.format.close) != std::string_view::npos) always_overshoot.push_back(token);
    }
  }

  /// The text that the reply's parser sees for `token`.
  std::string_view text_of(Token token) const {
    const bool is_marker = std::find(marker_tokens.begin(), marker_tokens.end(), token) != marker_tokens.end();
    return is_marker || !tokenizer->is_control(token) ? tokenizer->bytes(token) : std::string_view();
  }

  Rules rules;
  std::shared_ptr<const Tokenizer> tokenizer;
  std::vector<Token> marker_tokens;
  // Tokens that go on after the closing marker: given a start of it, or from anywhere.
  std::vector<Token> may_overshoot;
  std::vector<Token> always_overshoot;
};

/// Until it is known whether the model thinks, the opening marker and the answer are followed side by side.
class ThinkingState final : public ConstraintState {
 public:
  explicit ThinkingState(std::shared_ptr<const ThinkingSetting> setting)
      : setting_(std::move(setting)), splitter_(rules().format), opening_(tokenizer(), {rules().format.open}) {
    start_answer();
    close_at_budget();
  }

  void allow(std::span<std::uint32_t> mask) override {
    if (!forced_.empty()) {
      set_allowed(mask, forced_.next());
    } else if (!rules().answer || splitter_.phase() == Phase::thinking) {
      std::fill(mask.begin(), mask.end(), ~0U);
      ban_overshooting(mask);
    } else {
      if (answer_) answer_->allow(mask);
      if (may_open()) set_allowed(mask, opening_.next());
    }
  }

  bool complete() override {
    if (!forced_.empty()) return false;
    return !rules().answer || (splitter_.phase() != Phase::thinking && answer_ && answer_->complete());
  }

  void advance(Token token) override {
    const bool was_thinking = splitter_.phase() == Phase::thinking;
    if (!forced_.empty()) {
      forced_.pop();
    } else if (was_thinking) {
      ++spent_;
    } else {
      advance_outside_thinking(token);
    }
    ThinkingSplitter::Parts ignored;
    splitter_.push(setting_->text_of(token), ignored);
    if (!was_thinking && splitter_.phase() == Phase::thinking) start_answer();
    if (forced_.empty() && rules().answer && splitter_.phase() == Phase::gap) {
      forced_ = ForcedTokens(tokenizer(), {splitter_.rest_of_gap()});
    }
    close_at_budget();
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<ThinkingState>(*this); }

  std::string forced_text() override {
    if (!forced_.empty()) return forced_.text(tokenizer());
    return splitter_.phase() == Phase::answer && answer_ ? answer_->forced_text() : "";
  }

 private:
  const Rules& rules() const { return setting_->rules; }
  const Tokenizer& tokenizer() const { return *setting_->tokenizer; }
  bool may_open() const { return splitter_.phase() == Phase::undecided && !opening_.empty(); }

  void start_answer() {
    if (rules().answer) answer_ = InnerState(*rules().answer, setting_->tokenizer);
  }

  void advance_outside_thinking(Token token) {
    if (may_open() && token == opening_.next()) {
      opening_.pop();
      if (answer_ && !answer_.allows(token, mask_words(tokenizer()))) answer_ = {};
    } else {
      opening_ = {};
    }
    if (answer_) answer_->advance(token);
  }

  void close_at_budget() {
    if (splitter_.phase() != Phase::thinking || !forced_.empty() || !rules().budget || spent_ < *rules().budget) return;
    forced_ = ForcedTokens(tokenizer(), {"\n", rules().format.close, rules().format.gap});
  }

  /// No token may end the thinking and start the answer too, since the answer's constraint could not see that part.
  void ban_overshooting(std::span<std::uint32_t> mask) const {
    for (const Token token : splitter_.may_be_closing() ? setting_->may_overshoot : setting_->always_overshoot) {
      ThinkingSplitter after = splitter_;
      ThinkingSplitter::Parts parts;
      after.push(setting_->text_of(token), parts);
      if (!parts.answer.empty()) set_allowed(mask, token, false);
    }
  }

  std::shared_ptr<const ThinkingSetting> setting_;
  ThinkingSplitter splitter_;
  ForcedTokens opening_;  ///< What is left of the opening marker, while the text keeps to it.
  ForcedTokens forced_;
  InnerState answer_;  ///< None if the text so far can only be the start of the opening marker.
  std::size_t spent_ = 0;
};

}  // namespace

std::shared_ptr<const Constraint> thinking_constraint(ThinkingFormat format, std::optional<std::size_t> budget,
                                                      std::shared_ptr<const Constraint> answer) {
  if (format.close.empty() || (!budget && !answer)) return answer;
  return constraint_from([rules = Rules{std::move(format), budget, std::move(answer)}](const auto& tokenizer) {
    return std::make_unique<ThinkingState>(std::make_shared<const ThinkingSetting>(rules, tokenizer));
  });
}

}  // namespace dunnock::chat
