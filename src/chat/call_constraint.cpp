#include <algorithm>
#include <vector>

#include "chat/constraint_parts.h"
#include "chat/reply_constraints.h"

namespace dunnock::chat {
namespace {

/// A token such as `"}}\n`, which ends the JSON and goes on into the padding. Models like to end a call so.
struct Bridge {
  Token whole;
  Token call_part;
};

std::vector<Bridge> find_bridges(const Tokenizer& tokenizer, std::string_view padding) {
  std::vector<Bridge> bridges;
  if (!single_token(tokenizer, padding)) return bridges;
  const std::string ending = "}" + std::string(padding);
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (!bytes.ends_with(ending) || tokenizer.is_control(token)) continue;
    if (const auto part = single_token(tokenizer, bytes.substr(0, bytes.size() - padding.size()))) {
      bridges.push_back({token, *part});
    }
  }
  return bridges;
}

/// A control token that stands for its text within a call, as Gemma's quote does.
struct InnerMarker {
  Token token;
  std::vector<Token> as_text;
};

std::vector<InnerMarker> find_inner_markers(const Tokenizer& tokenizer, const CallSyntax& syntax) {
  std::vector<InnerMarker> markers;
  for (const std::string_view text : syntax.inner) {
    if (const auto token = single_token(tokenizer, text); token && tokenizer.is_control(*token)) {
      markers.push_back({*token, tokenizer.encode(text, {.control_tokens = false, .at_start = false})});
    }
  }
  return markers;
}

class CallState final : public ConstraintState {
 public:
  CallState(const CallSyntax& syntax, const Constraint& call, std::shared_ptr<const Tokenizer> tokenizer)
      : tokenizer_(std::move(tokenizer)),
        forced_(*tokenizer_, {syntax.open, syntax.padding}),
        call_(call, tokenizer_),
        closing_(*tokenizer_, {syntax.padding, syntax.close}),
        bridges_(find_bridges(*tokenizer_, syntax.padding)),
        markers_(find_inner_markers(*tokenizer_, syntax)) {}

  void allow(std::span<std::uint32_t> mask) override {
    if (!forced_.empty()) {
      set_allowed(mask, forced_.next());
    } else if (call_) {
      call_->allow(mask);
      for (const Bridge& bridge : bridges_) {
        if (is_allowed(mask, bridge.call_part) && ends_call(bridge.call_part)) set_allowed(mask, bridge.whole);
      }
      for (const InnerMarker& marker : markers_) {
        if (is_allowed(mask, marker.as_text[0]) && may_follow(marker.as_text, mask.size()))
          set_allowed(mask, marker.token);
      }
    }
  }

  bool complete() override { return !call_ && forced_.empty(); }

  void advance(Token token) override {
    if (!forced_.empty()) {
      forced_.pop();
      return;
    }
    for (const InnerMarker& marker : markers_) {
      if (marker.token != token) continue;
      for (const Token part : marker.as_text) call_->advance(part);
      return;
    }
    const auto bridge =
        std::find_if(bridges_.begin(), bridges_.end(), [&](const Bridge& one) { return one.whole == token; });
    const bool crosses = bridge != bridges_.end() && ends_call(bridge->call_part);
    call_->advance(crosses ? bridge->call_part : token);
    if (!call_->complete()) return;
    call_ = {};
    forced_ = closing_;
    if (crosses) forced_.pop();
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<CallState>(*this); }

  std::string forced_text() override { return forced_.text(*tokenizer_) + (call_ ? call_->forced_text() : ""); }

 private:
  bool may_follow(std::span<const Token> tokens, std::size_t words) const {
    InnerState ahead = call_;
    for (const Token token : tokens) {
      if (!ahead.allows(token, words)) return false;
      ahead->advance(token);
    }
    return true;
  }

  bool ends_call(Token token) const {
    InnerState after = call_;
    after->advance(token);
    return after->complete();
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  ForcedTokens forced_;
  InnerState call_;  ///< None once the call has ended.
  ForcedTokens closing_;
  std::vector<Bridge> bridges_;
  std::vector<InnerMarker> markers_;
};

class CallConstraint final : public Constraint {
 public:
  CallConstraint(const CallSyntax& syntax, std::shared_ptr<const Constraint> call)
      : syntax_(syntax), call_(std::move(call)) {}

  std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& tokenizer) const override {
    return std::make_unique<CallState>(syntax_, *call_, tokenizer);
  }

 private:
  CallSyntax syntax_;
  std::shared_ptr<const Constraint> call_;
};

}  // namespace

std::shared_ptr<const Constraint> call_constraint(const CallSyntax& syntax, std::shared_ptr<const Constraint> call) {
  return std::make_shared<CallConstraint>(syntax, std::move(call));
}

}  // namespace dunnock::chat
