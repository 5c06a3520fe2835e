#include <algorithm>
#include <array>
#include <vector>

#include "base/token_mask.h"
#include "chat/constraint_parts.h"
#include "chat/reply_constraints.h"
#include "chat/thinking_splitter.h"

namespace dunnock::chat {
namespace {

using Phase = ThinkingSplitter::Phase;

/// What all states of one text share.
struct ThinkingSetting {
  ThinkingFormat format;
  std::optional<std::size_t> budget;
  std::shared_ptr<const Constraint> answer;
  std::shared_ptr<const Tokenizer> tokenizer;
  std::vector<Token> markers = control_markers(*tokenizer, std::array<std::string_view, 2>{format.open, format.close});
  Overshoot overshoot = answer ? overshoot_of(*tokenizer, format.close) : Overshoot();

  std::string_view text_of(Token token) const { return parsed_text(*tokenizer, markers, token); }
};

/// Until it is known whether the model thinks, the opening marker and the answer are followed side by side.
class ThinkingState final : public ConstraintState {
 public:
  explicit ThinkingState(std::shared_ptr<const ThinkingSetting> setting)
      : setting_(std::move(setting)), splitter_(setting_->format), opening_(tokenizer(), {setting_->format.open}) {
    start_answer();
    close_at_budget();
  }

  void allow(std::span<std::uint32_t> mask) override {
    if (!forced_.empty()) {
      base::set_allowed(mask, forced_.next());
    } else if (!setting_->answer || splitter_.phase() == Phase::thinking) {
      std::fill(mask.begin(), mask.end(), ~0U);
      ban_overshooting(mask);
    } else {
      if (answer_) answer_->allow(mask);
      if (may_open()) base::set_allowed(mask, opening_.next());
    }
  }

  bool complete() override {
    if (!forced_.empty()) return false;
    return !setting_->answer || (splitter_.phase() != Phase::thinking && answer_ && answer_->complete());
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
    if (forced_.empty() && setting_->answer && splitter_.phase() == Phase::gap) {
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
  const Tokenizer& tokenizer() const { return *setting_->tokenizer; }
  bool may_open() const { return splitter_.phase() == Phase::undecided && !opening_.empty(); }

  void start_answer() {
    if (setting_->answer) answer_ = InnerState(*setting_->answer, setting_->tokenizer);
  }

  void advance_outside_thinking(Token token) {
    if (may_open() && token == opening_.next()) {
      opening_.pop();
      if (answer_ && !answer_.allows(token, base::mask_words(tokenizer().size()))) answer_ = {};
    } else {
      opening_ = {};
    }
    if (answer_) answer_->advance(token);
  }

  void close_at_budget() {
    if (splitter_.phase() != Phase::thinking || !forced_.empty() || !setting_->budget || spent_ < *setting_->budget)
      return;
    forced_ = ForcedTokens(tokenizer(), {"\n", setting_->format.close, setting_->format.gap});
  }

  /// No token may end the thinking and start the answer too, since the answer's constraint could not see that part.
  void ban_overshooting(std::span<std::uint32_t> mask) const {
    for (const Token token : splitter_.may_be_closing() ? setting_->overshoot.maybe : setting_->overshoot.always) {
      ThinkingSplitter after = splitter_;
      ThinkingSplitter::Parts parts;
      after.push(setting_->text_of(token), parts);
      if (!parts.answer.empty()) base::set_allowed(mask, token, false);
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
  return constraint_from([format = std::move(format), budget, answer = std::move(answer)](const auto& tokenizer) {
    return std::make_unique<ThinkingState>(
        std::make_shared<const ThinkingSetting>(ThinkingSetting{format, budget, answer, tokenizer}));
  });
}

}  // namespace dunnock::chat
