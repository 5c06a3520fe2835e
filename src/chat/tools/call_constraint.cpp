#include "chat/tools/call_constraint.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/token_mask.h"
#include "chat/constraint_parts.h"
#include "chat/thinking_splitter.h"
#include "chat/tools/call_rules.h"
#include "chat/tools/name_opener.h"
#include "constraint/grammar_constraint.h"

namespace dunnock::chat {
namespace {

using Phase = ThinkingSplitter::Phase;

/// With no marker, a call opens at the quote that ends its name.
Overshoot tokens_with_quotes(const Tokenizer& tokenizer) {
  Overshoot tokens;
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    if (tokenizer.bytes(token).find('"') != std::string_view::npos) tokens.maybe.push_back(token);
  }
  return tokens;
}

/// What all states of one text share.
struct CallSetting {
  CallSetting(std::shared_ptr<const Constraint> its_grammar, const ReplyFormat& format, bool text_is_free,
              std::shared_ptr<const Tokenizer> its_tokenizer)
      : grammar(std::move(its_grammar)),
        tokenizer(std::move(its_tokenizer)),
        notation(&notation_of(format.tools)),
        several(format.parallel_calls),
        free_text(text_is_free),
        reply_tokens(control_markers(*tokenizer, reply_markers(format.thinking, *notation))),
        call_tokens(control_markers(*tokenizer, reply_markers({}, *notation))) {
    if (free_text)
      overshoot = notation->open.empty() ? tokens_with_quotes(*tokenizer) : overshoot_of(*tokenizer, notation->open);
  }

  std::string_view text_of(Token token) const { return parsed_text(*tokenizer, reply_tokens, token); }

  std::shared_ptr<const Constraint> grammar;
  std::shared_ptr<const Tokenizer> tokenizer;
  const Notation* notation;
  bool several;
  bool free_text;  ///< Whether text may stand around the calls.
  // The control tokens that stand for their text: in a reply, and within a call.
  std::vector<Token> reply_tokens;
  std::vector<Token> call_tokens;
  Overshoot overshoot;  ///< Tokens that may open a call and go on into it.
};

/// Follows free text as the parser does, with no grammar, and starts the grammar at the byte where a call opens.
class CallState final : public ConstraintState {
 public:
  CallState(std::shared_ptr<const CallSetting> setting, const ReplyFormat& format)
      : setting_(std::move(setting)),
        splitter_(setting_->free_text ? format.thinking : ThinkingFormat()),
        name_(notation().open.empty() ? format.declared : std::span<const Tool>()) {
    take(format.call_start);
    if (setting_->free_text || call_) return;
    forced_ = ForcedTokens(*setting_->tokenizer, {notation().open, notation().padding});
    call_ = InnerState(*setting_->grammar, setting_->tokenizer);
    // The padding is forced, so it takes the place of any gap that the grammar starts with.
    constraint::read_bytes(*call_, widest_gap);
  }

  void allow(std::span<std::uint32_t> mask) override {
    if (ended_) return;
    if (!forced_.empty()) {
      base::set_allowed(mask, forced_.next());
    } else if (call_) {
      call_->allow(mask);
      for (const Token marker : setting_->call_tokens) base::set_allowed(mask, marker, may_take(marker));
    } else {
      std::fill(mask.begin(), mask.end(), ~0U);
      for (const Token token : may_be_opening() ? setting_->overshoot.maybe : setting_->overshoot.always) {
        base::set_allowed(mask, token, may_take(token));
      }
    }
  }

  bool complete() override { return !call_ || call_->complete(); }

  void advance(Token token) override {
    if (!forced_.empty()) {
      forced_.pop();
    } else if (!take(setting_->text_of(token))) {
      fail(ErrorKind::invalid_argument, "a tool call cannot have the token {} here", token);
    }
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<CallState>(*this); }

  std::string forced_text() override {
    return forced_.text(*setting_->tokenizer) + (call_ ? call_->forced_text() : "");
  }

  /// Returns false if a call that has opened cannot go on so, and the state is then of no use.
  bool take(std::string_view bytes) {
    return std::ranges::all_of(bytes,
                               [&](char byte) { return ended_ || (call_ ? take_in_call(byte) : take_free(byte)); });
  }

  bool in_call() const { return static_cast<bool>(call_); }

  bool may_be_opening() const {
    if (notation().open.empty()) return name_.may_open() && splitter_.phase() != Phase::thinking;
    // The splitter holds back what may be the start of thinking, as the start of a call's marker may be.
    return !marker_.held.empty() || splitter_.phase() == Phase::undecided;
  }

 private:
  const Notation& notation() const { return *setting_->notation; }

  bool may_take(Token token) const { return CallState(*this).take(setting_->text_of(token)); }

  bool take_free(char byte) {
    ThinkingSplitter::Parts parts;
    splitter_.push({&byte, 1}, parts);
    return std::ranges::all_of(parts.answer, [&](char one) { return call_ ? take_in_call(one) : seek_opening(one); });
  }

  bool seek_opening(char byte) {
    const bool by_name = notation().open.empty();
    std::string text;
    if (!(by_name ? name_.push(byte) : marker_.seek(notation().open, byte, text))) return true;
    marker_ = {};
    call_ = InnerState(*setting_->grammar, setting_->tokenizer);
    return !by_name || constraint::read_bytes(*call_, name_.call_start());
  }

  bool take_in_call(char byte) {
    if (!constraint::read_bytes(*call_, {&byte, 1})) return false;
    if (!call_->complete()) return true;
    ended_ = !setting_->several;
    // With no marker, nothing could tell later text from a call.
    if (ended_ || (setting_->free_text && !notation().open.empty())) call_ = {};
    return true;
  }

  std::shared_ptr<const CallSetting> setting_;
  ThinkingSplitter splitter_;
  HeldText marker_;
  NameOpener name_;
  ForcedTokens forced_;
  InnerState call_;  ///< None in free text.
  bool ended_ = false;
};

std::shared_ptr<const Constraint> call_constraint(std::shared_ptr<const Constraint> grammar, const ReplyFormat& format,
                                                  bool free_text) {
  return constraint_from([grammar = std::move(grammar), format, free_text](const auto& tokenizer) {
    return std::make_unique<CallState>(std::make_shared<const CallSetting>(grammar, format, free_text, tokenizer),
                                       format);
  });
}

}  // namespace

std::shared_ptr<const Constraint> required_calls(std::shared_ptr<const Constraint> grammar, const ReplyFormat& format) {
  return call_constraint(std::move(grammar), format, false);
}

std::shared_ptr<const Constraint> optional_calls(std::shared_ptr<const Constraint> grammar, const ReplyFormat& format) {
  return call_constraint(std::move(grammar), format, true);
}

CallStart find_call_start(std::string_view answer, std::shared_ptr<const Constraint> grammar, const ReplyFormat& format,
                          const std::shared_ptr<const Tokenizer>& tokenizer) {
  const std::string_view open = notation_of(format.tools).open;
  if (const std::size_t start = open.empty() ? 0 : answer.rfind(open); start != std::string_view::npos) {
    const ReplyFormat one_call = {.tools = format.tools, .declared = format.declared, .parallel_calls = false};
    CallState state(std::make_shared<const CallSetting>(std::move(grammar), one_call, true, tokenizer), one_call);
    if (state.take(answer.substr(start)) && (state.in_call() || (open.empty() && state.may_be_opening()))) {
      return {std::string(answer.substr(start)), state.in_call()};
    }
  }
  return {std::string(answer.substr(answer.size() - overlap(answer, open)))};
}

}  // namespace dunnock::chat
