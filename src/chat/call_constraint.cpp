#include <algorithm>
#include <vector>

#include "chat/constraint_parts.h"
#include "chat/reply_constraints.h"

namespace dunnock::chat {
namespace {

/// A token such as `"}}\n`, which ends the JSON and goes on into the padding. Models like to end a call so.
struct Bridge {
  Token whole;
  Token json_part;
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

class CallState final : public ConstraintState {
 public:
  CallState(const CallSyntax& syntax, const Constraint& json, std::shared_ptr<const Tokenizer> tokenizer)
      : tokenizer_(std::move(tokenizer)),
        forced_(*tokenizer_, {syntax.open, syntax.padding}),
        json_(json, tokenizer_),
        closing_(*tokenizer_, {syntax.padding, syntax.close}),
        bridges_(find_bridges(*tokenizer_, syntax.padding)) {}

  void allow(std::span<std::uint32_t> mask) override {
    if (!forced_.empty()) {
      set_allowed(mask, forced_.next());
    } else if (json_) {
      json_->allow(mask);
      for (const Bridge& bridge : bridges_) {
        if (is_allowed(mask, bridge.json_part) && ends_json(bridge.json_part)) set_allowed(mask, bridge.whole);
      }
    }
  }

  bool complete() override { return !json_ && forced_.empty(); }

  void advance(Token token) override {
    if (!forced_.empty()) {
      forced_.pop();
      return;
    }
    const auto bridge =
        std::find_if(bridges_.begin(), bridges_.end(), [&](const Bridge& one) { return one.whole == token; });
    const bool crosses = bridge != bridges_.end() && ends_json(bridge->json_part);
    json_->advance(crosses ? bridge->json_part : token);
    if (!json_->complete()) return;
    json_ = {};
    forced_ = closing_;
    if (crosses) forced_.pop();
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<CallState>(*this); }

  std::string forced_text() override { return forced_.text(*tokenizer_) + (json_ ? json_->forced_text() : ""); }

 private:
  bool ends_json(Token token) const {
    InnerState after = json_;
    after->advance(token);
    return after->complete();
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  ForcedTokens forced_;
  InnerState json_;  ///< None once the JSON has ended.
  ForcedTokens closing_;
  std::vector<Bridge> bridges_;
};

class CallConstraint final : public Constraint {
 public:
  CallConstraint(const CallSyntax& syntax, std::shared_ptr<const Constraint> json)
      : syntax_(syntax), json_(std::move(json)) {}

  std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& tokenizer) const override {
    return std::make_unique<CallState>(syntax_, *json_, tokenizer);
  }

 private:
  CallSyntax syntax_;
  std::shared_ptr<const Constraint> json_;
};

}  // namespace

std::shared_ptr<const Constraint> call_constraint(const CallSyntax& syntax, std::shared_ptr<const Constraint> json) {
  return std::make_shared<CallConstraint>(syntax, std::move(json));
}

}  // namespace dunnock::chat
