#include "chat/channels/constraint.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/token_mask.h"
#include "chat/channels/markers.h"
#include "chat/constraint_parts.h"
#include "chat/tools/notation.h"
#include "constraint/grammar_constraint.h"

namespace dunnock::chat {
namespace {

enum class ChannelPhase : std::uint8_t { header, thinking, preamble, answer, call, over };

/// Headers are matched as tokens, since a model knows each in one spelling. None is the start of another.
struct Header {
  std::vector<Token> tokens;
  ChannelPhase opens;
  std::string tool;
  bool is_analysis;
};

/// What all states of one text share.
struct ChannelSetting {
  ChannelSetting(const ReplyFormat& format, ChannelRules its_rules, std::shared_ptr<const Tokenizer> its_tokenizer)
      : rules(std::move(its_rules)), tokenizer(std::move(its_tokenizer)), end(token_of(channels::end)) {
    for (const std::string_view marker : channels::markers) markers.push_back(token_of(marker));
    add(channels::thinking_header, ChannelPhase::thinking);
    if (!rules.requires_call) {
      add(channels::answer_header, ChannelPhase::answer);
      if (!rules.answer) add(channels::preamble_header, ChannelPhase::preamble);
    }
    for (const Tool& tool : rules.calls ? std::span(format.declared) : std::span<const Tool>()) add_calls(tool.name);
    std::ranges::sort(headers, {}, &Header::tokens);
    std::ranges::remove_copy_if(headers, std::back_inserter(headers_after_thinking), &Header::is_analysis);
  }

  Token token_of(std::string_view marker) const {
    const std::optional<Token> token = single_token(*tokenizer, marker);
    if (!token || !tokenizer->is_control(*token)) {
      fail(ErrorKind::unsupported, "the chat template is in the Harmony format, but the model has no control token {}",
           marker);
    }
    return *token;
  }

  void add(std::string_view text, ChannelPhase opens, const std::string& tool = {}) {
    headers.push_back(
        {spell(*tokenizer, text), opens, tool, text.find("<|channel|>analysis") != std::string_view::npos});
  }

  /// gpt-oss writes all of these, though its template has only one.
  void add_calls(const std::string& tool) {
    const std::string recipient = fmt::format(" {}{}", harmony.open, tool);
    for (const std::string channel : {"<|channel|>commentary", "<|channel|>analysis"}) {
      for (const char* type : {"", " json", " code", " <|constrain|>json", "<|constrain|>json"}) {
        add(fmt::format("{}{}{}{}", channel, recipient, type, channels::message), ChannelPhase::call, tool);
        add(fmt::format("{}{}{}{}", recipient, channel, type, channels::message), ChannelPhase::call, tool);
      }
    }
  }

  ChannelRules rules;
  std::shared_ptr<const Tokenizer> tokenizer;
  Token end;
  std::vector<Token> markers;
  // Both are sorted.
  std::vector<Header> headers;
  std::vector<Header> headers_after_thinking;
};

class ChannelState final : public ConstraintState {
 public:
  ChannelState(std::shared_ptr<const ChannelSetting> setting, Channel start) : setting_(std::move(setting)) {
    if (start == Channel::header) {
      expect_header();
    } else {
      open(start == Channel::analysis ? ChannelPhase::thinking : ChannelPhase::answer);
    }
  }

  void allow(std::span<std::uint32_t> mask) override {
    if (!forced_.empty()) {
      base::set_allowed(mask, forced_.next());
    } else if (phase_ == ChannelPhase::header) {
      for (const Header& header : headers_) base::set_allowed(mask, header.tokens[matched_]);
    } else if (phase_ != ChannelPhase::over) {
      body_ ? body_->allow(mask) : std::fill(mask.begin(), mask.end(), ~0U);
      for (const Token marker : setting_->markers) base::set_allowed(mask, marker, false);
      base::set_allowed(mask, setting_->end, phase_ == ChannelPhase::thinking || phase_ == ChannelPhase::preamble);
    }
  }

  bool complete() override {
    if (phase_ == ChannelPhase::answer) return !body_ || body_->complete();
    return phase_ == ChannelPhase::preamble || phase_ == ChannelPhase::over;
  }

  void advance(Token token) override {
    if (!forced_.empty()) {
      forced_.pop();
    } else if (phase_ == ChannelPhase::header) {
      advance_header(token);
    } else if (phase_ == ChannelPhase::call) {
      advance_call(token);
    } else if (body_) {
      body_->advance(token);
    } else if (token == setting_->end) {
      next_message("");
    } else if (phase_ == ChannelPhase::thinking) {
      ++spent_;
      if (!may_think()) next_message(channels::end);
    }
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<ChannelState>(*this); }

  std::string forced_text() override { return body_ ? body_->forced_text() : ""; }

 private:
  const ChannelRules& rules() const { return setting_->rules; }
  bool may_think() const { return !rules().thinking_budget || spent_ < *rules().thinking_budget; }

  void expect_header() {
    phase_ = ChannelPhase::header;
    headers_ = may_think() ? setting_->headers : setting_->headers_after_thinking;
    matched_ = 0;
  }

  /// `close` is what is missing of this message.
  void next_message(std::string_view close) {
    forced_ = ForcedTokens(*setting_->tokenizer, {close, channels::start, "assistant"});
    expect_header();
  }

  /// A message that the prompt has begun may be one that the rules leave no room for.
  void open(ChannelPhase phase) {
    phase_ = phase;
    if ((phase == ChannelPhase::thinking && !may_think()) || (phase == ChannelPhase::answer && rules().requires_call)) {
      next_message(channels::end);
    } else if (phase == ChannelPhase::answer && rules().answer) {
      body_ = InnerState(*rules().answer, setting_->tokenizer);
    }
  }

  void advance_header(Token token) {
    headers_ = std::ranges::equal_range(headers_, token, {}, [&](const Header& one) { return one.tokens[matched_]; });
    if (headers_.empty()) fail(ErrorKind::invalid_argument, "a header cannot have the token {} here", token);
    const Header& header = headers_.front();
    if (++matched_ < header.tokens.size()) return;
    open(header.opens);
    if (phase_ != ChannelPhase::call) return;
    body_ = InnerState(*rules().calls, setting_->tokenizer);
    constraint::read_bytes(*body_, header.tool + std::string(channels::message));
  }

  /// The reply ends with its first call, even within a token.
  void advance_call(Token token) {
    for (const char byte : setting_->tokenizer->bytes(token)) {
      if (!constraint::read_bytes(*body_, {&byte, 1})) {
        fail(ErrorKind::invalid_argument, "a tool call cannot have the token {} here", token);
      }
      if (!body_->complete()) continue;
      phase_ = ChannelPhase::over;
      body_ = {};
      return;
    }
  }

  std::shared_ptr<const ChannelSetting> setting_;
  ChannelPhase phase_ = ChannelPhase::header;
  ForcedTokens forced_;
  std::span<const Header> headers_;  ///< Those that the text may yet become.
  std::size_t matched_ = 0;          ///< Of their tokens.
  InnerState body_;                  ///< None where the text is free.
  std::size_t spent_ = 0;            ///< Tokens of thinking.
};

}  // namespace

std::shared_ptr<const Constraint> channel_constraint(const ReplyFormat& format, ChannelRules rules,
                                                     std::shared_ptr<const Tokenizer> tokenizer) {
  auto setting = std::make_shared<const ChannelSetting>(format, std::move(rules), std::move(tokenizer));
  return constraint_from([setting = std::move(setting), start = format.channel](const auto& /*tokenizer*/) {
    return std::make_unique<ChannelState>(setting, start);
  });
}

}  // namespace dunnock::chat
