#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "chat/channels/constraint.h"
#include "chat/markers.h"
#include "chat/reply_constraints.h"
#include "chat/tools/call_constraint.h"
#include "chat/tools/call_rules.h"
#include "chat/tools/notation.h"
#include "dunnock/conversation.h"
#include "session/state.h"
#include "tasks/media_prompt.h"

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

MediaPrompt Model::tokenize_chat(const ChatPrompt& prompt) const {
  const Tokenizer& tokenizer = state_->runtime.require_tokenizer();
  if (prompt.media.empty()) return {prompt.encode(tokenizer)};
  const tasks::LaidOutText whole(state_->runtime, prompt.text, prompt.plain, prompt.media,
                                 tasks::LaidOutText::Markers::at_offsets);
  return whole.prompt(ChatPrompt{whole.text(), whole.plain()}.encode(tokenizer));
}

struct ChatTurn::Calls {
  std::shared_ptr<const Constraint> grammar;
  chat::CallStart start = {};  ///< What a continued message has of one.
};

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
  for (const Message& message : messages) {
    for (const Attachment& attached : message.media) model.require_media(attached.media.kind());
  }
  prompt_ = chat_template.apply(messages, options_, true, tokenizer_.get(), model.media_encoder());
  format_ = chat_template.reply_format(prompt_, options_);
  input_ = model.tokenize_chat(prompt_);
  if (input_.tokens.empty())
    fail(ErrorKind::invalid_argument, "the chat template made an empty prompt of the messages");
  if (options_.tools.empty() || options_.tool_choice == ToolChoice::none) return;

  chat::CallRules rules =
      chat::compile_calls(chat::notation_of(format_.tools), callable_tools(options_), format_.parallel_calls);
  format_.declared = std::move(rules.tools);
  format_.enforced = true;
  unenforced_ = std::move(rules.left_out);
  Calls calls = {rules.grammar};
  if (prompt_.continued && format_.channel == Channel::none)
    calls.start = chat::find_call_start(prompt_.continued->content, rules.grammar, format_, tokenizer_);
  calls_ = std::make_shared<const Calls>(std::move(calls));
}

Message ChatTurn::whole_message(const Message& reply) const {
  if (!prompt_.continued) return reply;
  Message whole = *prompt_.continued;
  const bool ends_call = calls_ && !reply.tool_calls.empty() && (calls_->start.is_open || reply.content.empty());
  if (ends_call) {
    whole.content.resize(whole.content.size() - calls_->start.text.size());
    whole.content.resize(whole.content.find_last_not_of(chat::spaces) + 1);
  }
  whole.content += reply.content;
  whole.thinking += reply.thinking;
  whole.tool_calls = reply.tool_calls;
  return whole;
}

bool ChatTurn::requires_call() const {
  return options_.tool_choice == ToolChoice::required || !options_.required_tool.empty();
}

ReplyFormat ChatTurn::format_under(const DecodeOptions& options) const {
  ReplyFormat format = format_;
  if (options_.tool_choice == ToolChoice::none) format.tools = ToolFormat::none;
  format.calls_or_text = options.constraint != nullptr;
  if (format.calls_or_text || format.channel != Channel::none) format.parallel_calls = false;
  // A constraint can make a model keep to what its template may only ask for.
  const bool constrained = options.constraint || requires_call();
  if (constrained && options_.thinking == false && !format.thinking.started) format.thinking = {};
  if (calls_ && (calls_->start.is_open || !constrained)) format.call_start = calls_->start.text;
  return format;
}

DecodeOptions ChatTurn::constrain(DecodeOptions options) const {
  const ReplyFormat format = format_under(options);
  if (options.constraint && requires_call()) {
    fail(ErrorKind::invalid_argument, "a required tool call leaves no answer to constrain");
  }
  if (const std::optional<Message>& start = prompt_.continued) {
    options.token_healing |= !start->content.empty() || format.thinking.resumed || format.channel == Channel::analysis;
    if (options.constraint) options.constraint = chat::constraint_after(start->content, options.constraint, tokenizer_);
  }
  if (format.channel != Channel::none) {
    chat::ChannelRules rules = {.thinking_budget = options_.thinking == false ? 0 : options_.thinking_budget,
                                .answer = options.constraint,
                                .calls = calls_ ? calls_->grammar : nullptr,
                                .requires_call = requires_call()};
    options.constraint = chat::channel_constraint(format, std::move(rules), tokenizer_);
    return options;
  }
  if (options_.tool_choice == ToolChoice::none) {
    if (const auto marker = chat::single_token(*tokenizer_, chat::notation_of(format_.tools).open)) {
      options.logit_bias.emplace_back(*marker, -std::numeric_limits<float>::infinity());
    }
  }
  if (calls_ && !options.constraint && !requires_call()) {
    const auto budget = chat::thinking_constraint(format.thinking, options_.thinking_budget, nullptr);
    options.constraint = chat::both_constraint(chat::optional_calls(calls_->grammar, format), budget);
    return options;
  }
  if (calls_) {
    const auto grammar = format.parallel_calls == format_.parallel_calls
                             ? calls_->grammar
                             : chat::compile_calls(chat::notation_of(format.tools), format.declared, false).grammar;
    const auto calls = chat::required_calls(grammar, format);
    const bool has_choice = options.constraint && !calls_->start.is_open;
    options.constraint = has_choice ? chat::either_constraint(calls, options.constraint) : calls;
  }
  options.constraint = chat::thinking_constraint(format.thinking, options_.thinking_budget, options.constraint);
  return options;
}

ReplyParser ChatTurn::parser(const DecodeOptions& options, std::size_t candidate) const {
  // With a seed the ids of calls repeat from run to run, and still differ between turns and between candidates.
  constexpr std::uint64_t odd_factor = 0x9E3779B97F4A7C15;
  std::uint64_t id_seed = options.seed ? *options.seed : std::random_device()();
  for (const Token token : input_.tokens) id_seed = id_seed * odd_factor + static_cast<std::uint64_t>(token);
  return ReplyParser(format_under(options), tokenizer_, id_seed * odd_factor + candidate);
}

}  // namespace dunnock
