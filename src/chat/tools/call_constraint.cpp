#include <map>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "chat/constraint_parts.h"
#include "chat/tools/call_grammar.h"
#include "constraint/grammar_constraint.h"

namespace dunnock::chat {
namespace {

/// The text is one call, from after the opening marker and its padding to before the closing marker.
std::shared_ptr<const Constraint> compile_call(const Notation& notation, std::span<const Tool> tools) {
  const auto name_of = [](const Tool& tool) { return fmt::format("the tool '{}'", base::printable(tool.name)); };
  std::string key;
  for (const Tool& tool : tools) key += base::json_quote(tool.name) + base::json_quote(tool.parameters);
  const std::string name = tools.size() == 1 ? name_of(tools[0]) : "the tools";
  return constraint::compile(
      {name, key, static_cast<int>(notation.format), notation.is_json}, [&](constraint::Grammar& grammar) {
        const Symbol root = grammar.add_rule();
        for (const Tool& tool : tools) {
          try {
            grammar.set_final(CallGrammar(grammar, notation, tool, constraint::start_of(root)).build());
          } catch (const Error& error) {
            fail(error.kind(), "{}: {}", name_of(tool), error.what());
          }
        }
        return root;
      });
}

/// Puts the markers around `call`, no sentence of which may be the start of another.
class CallState final : public ConstraintState {
 public:
  CallState(const Notation& notation, const Constraint& call, std::shared_ptr<const Tokenizer> tokenizer)
      : tokenizer_(std::move(tokenizer)),
        forced_(*tokenizer_, {notation.open, notation.padding}),
        call_(call, tokenizer_),
        closing_(*tokenizer_, {notation.close}) {
    for (const std::string_view text : notation.inner) {
      if (const auto token = single_token(*tokenizer_, text); token && tokenizer_->is_control(*token)) {
        markers_[*token] = tokenizer_->encode(text, {.control_tokens = false, .at_start = false});
      }
    }
  }

  void allow(std::span<std::uint32_t> mask) override {
    if (!forced_.empty()) {
      set_allowed(mask, forced_.next());
    } else if (call_) {
      call_->allow(mask);
      for (const auto& [marker, as_text] : markers_) {
        if (is_allowed(mask, as_text[0]) && may_follow(as_text)) set_allowed(mask, marker);
      }
    }
  }

  bool complete() override { return !call_ && forced_.empty(); }

  void advance(Token token) override {
    if (!forced_.empty()) {
      forced_.pop();
    } else if (const auto marker = markers_.find(token); marker != markers_.end()) {
      for (const Token part : marker->second) call_->advance(part);
    } else {
      call_->advance(token);
      if (!call_->complete()) return;
      call_ = {};
      forced_ = closing_;
    }
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<CallState>(*this); }

  std::string forced_text() override { return forced_.text(*tokenizer_) + (call_ ? call_->forced_text() : ""); }

 private:
  bool may_follow(std::span<const Token> tokens) const {
    InnerState ahead = call_;
    for (const Token token : tokens) {
      if (!ahead.allows(token, mask_words(*tokenizer_))) return false;
      ahead->advance(token);
    }
    return true;
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  ForcedTokens forced_;
  InnerState call_;  ///< None once the call has ended.
  ForcedTokens closing_;
  /// The control tokens that stand for their text within a call, as Gemma's quote does, with that text's tokens.
  std::map<Token, std::vector<Token>> markers_;
};

}  // namespace

std::shared_ptr<const Constraint> call_constraint(const Notation& notation, std::span<const Tool> tools) {
  return constraint_from([&notation, call = compile_call(notation, tools)](const auto& tokenizer) {
    return std::make_unique<CallState>(notation, *call, tokenizer);
  });
}

}  // namespace dunnock::chat
