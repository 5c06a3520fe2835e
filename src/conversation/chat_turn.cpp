#include <algorithm>
#include <limits>
#include <random>

#include "base/fail.h"
#include "base/utf8.h"
#include "chat/markers.h"
#include "chat/reply_constraints.h"
#include "chat/tools/notation.h"
#include "dunnock/conversation.h"

namespace dunnock {
namespace {

/// The tools that the reply may call.
std::span<const Tool> callable_tools(const ChatOptions& options) {
  if (options.required_tool.empty()) return options.tools;
  const auto found = std::find_if(options.tools.begin(), options.tools.end(),
                                  [&](const Tool& tool) { return tool.name == options.required_tool; });
  if (found == options.tools.end()) {
    fail(ErrorKind::invalid_argument, "the required tool '{}' is not declared", base::printable(options.required_tool));
  }
  return {found, 1};
}

}  // namespace

ChatTurn::ChatTurn(const Model& model, const ChatTemplate& chat_template, std::span<const Message> messages,
                   ChatOptions options)
    : tokenizer_(model.tokenizer()), options_(std::move(options)) {
  if (!tokenizer_) fail(ErrorKind::invalid_argument, "a chat needs a model with a tokenizer");
  if (messages.empty()) fail(ErrorKind::invalid_argument, "there is no message to reply to");
  if (requires_call() && callable_tools(options_).empty()) {
    fail(ErrorKind::invalid_argument, "a tool call is required, but no tool is declared");
  }
  if (requires_call() && options_.tool_choice == ToolChoice::none) {
    fail(ErrorKind::invalid_argument, "a tool is required, but the tool choice is none");
  }
  prompt_ = chat_template.apply(messages, options_, true, tokenizer_.get());
  format_ = chat_template.reply_format(prompt_, options_);
  if (requires_call() && format_.tools == ToolFormat::none) {
    fail(ErrorKind::unsupported, "a tool call cannot be required: this chat template's form of calls is not supported");
  }
  tokens_ = prompt_.encode(*tokenizer_);
  if (tokens_.empty()) fail(ErrorKind::invalid_argument, "the chat template made an empty prompt of the messages");
}

bool ChatTurn::requires_call() const {
  return options_.tool_choice == ToolChoice::required || !options_.required_tool.empty();
}

ReplyFormat ChatTurn::format_under(const DecodeOptions& options) const {
  ReplyFormat format = format_;
  if (options_.tool_choice == ToolChoice::none) format.tools = ToolFormat::none;
  format.calls_or_text = options.constraint != nullptr;
  // A constraint can make a model keep to what its template may only ask for.
  const bool constrained = options.constraint || requires_call();
  if (constrained && options_.thinking == false && !format.thinking.started) format.thinking = {};
  return format;
}

DecodeOptions ChatTurn::constrain(DecodeOptions options) const {
  const ReplyFormat format = format_under(options);
  const chat::Notation& notation = chat::notation_of(format_.tools);
  if (requires_call()) {
    if (options.constraint) fail(ErrorKind::invalid_argument, "a required tool call leaves no answer to constrain");
    options.constraint = chat::call_constraint(notation, callable_tools(options_));
  } else if (options.constraint && options_.tool_choice == ToolChoice::automatic && !options_.tools.empty()) {
    if (format.tools == ToolFormat::none) {
      fail(ErrorKind::unsupported,
           "tools cannot go with a constraint: this chat template's form of calls is not supported");
    }
    options.constraint = chat::either_constraint(chat::call_constraint(notation, options_.tools), options.constraint);
  }
  if (options_.tool_choice == ToolChoice::none) {
    if (const auto marker = chat::single_token(*tokenizer_, notation.open)) {
      options.logit_bias.emplace_back(*marker, -std::numeric_limits<float>::infinity());
    }
  }
  options.constraint = chat::thinking_constraint(format.thinking, options_.thinking_budget, options.constraint);
  return options;
}

ReplyParser ChatTurn::parser(const DecodeOptions& options, std::size_t candidate) const {
  // With a seed the ids of calls repeat from run to run, and still differ between turns and between candidates.
  constexpr std::uint64_t odd_factor = 0x9E3779B97F4A7C15;
  std::uint64_t id_seed = options.seed ? *options.seed : std::random_device()();
  for (const Token token : tokens_) id_seed = id_seed * odd_factor + static_cast<std::uint64_t>(token);
  return ReplyParser(format_under(options), tokenizer_, id_seed * odd_factor + candidate);
}

}  // namespace dunnock
