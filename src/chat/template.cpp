#include <algorithm>

#include "base/text_file.h"
#include "chat/call_writer.h"
#include "chat/jinja/syntax.h"
#include "chat/markers.h"
#include "chat/variables.h"
#include "dunnock/chat.h"

namespace dunnock {
namespace {

namespace jinja = chat::jinja;

bool reads_variable(const jinja::Expression& expression, std::string_view name) {
  if (expression.kind == jinja::ExpressionKind::variable) return expression.value.view() == name;
  return std::any_of(expression.operands.begin(), expression.operands.end(),
                     [&](const jinja::Expression& operand) { return reads_variable(operand, name); });
}

bool reads_variable(const jinja::Body& body, std::string_view name) {
  const auto reads = [&](const auto& part) { return reads_variable(part, name); };
  return std::any_of(body.begin(), body.end(), [&](const jinja::Statement& statement) {
    return std::any_of(statement.expressions.begin(), statement.expressions.end(), reads) ||
           std::any_of(statement.bodies.begin(), statement.bodies.end(), reads);
  });
}

/// A failed download would parse, as a template that writes itself for every prompt.
jinja::Body parse_template(std::string_view source) {
  if (!source.empty()) base::reject_placeholder(source, "the chat template");
  return jinja::parse(source);
}

ThinkingFormat think_tags() { return {.open = "<think>", .close = "</think>", .gap = "\n\n"}; }

ThinkingFormat find_thinking_format(std::string_view source) {
  for (const ThinkingFormat& format : {think_tags(), ThinkingFormat{.open = "[THINK]", .close = "[/THINK]"},
                                       ThinkingFormat{.open = "<|channel>thought", .close = "<channel|>"}}) {
    if (source.find(format.open) != std::string_view::npos || source.find(format.close) != std::string_view::npos) {
      return format;
    }
  }
  return {};
}

/// Whether the template, and not a message, has ended the prompt with `marker`, whitespace aside.
bool ends_with_marker(const ChatPrompt& prompt, std::string_view marker) {
  const std::string_view text = std::string_view(prompt.text).substr(0, prompt.text.find_last_not_of(chat::spaces) + 1);
  return text.ends_with(marker) && (prompt.plain.empty() || prompt.plain.back().end <= text.size() - marker.size());
}

}  // namespace

std::vector<Token> ChatPrompt::encode(const Tokenizer& tokenizer) const {
  std::vector<Token> tokens = tokenizer.encode(text, {.plain = plain});
  const SpecialTokens& special = tokenizer.special();
  if (!special.add_begin || !special.begin) return tokens;
  const auto first = std::find_if(tokens.begin(), tokens.end(), [&](Token token) {
    return token == special.begin || tokenizer.bytes(token).find_first_not_of(chat::spaces) != std::string_view::npos;
  });
  if (first == tokens.end() || *first != special.begin) tokens.insert(tokens.begin(), *special.begin);
  return tokens;
}

struct ChatTemplate::Compiled {
  std::string source;
  std::map<std::string, std::string> special_tokens;
  jinja::Body body = parse_template(source);
  ThinkingFormat thinking = find_thinking_format(source);
  bool declares_tools = reads_variable(body, "tools");
  bool writes_calls = declares_tools && source.find("tool_calls") != std::string::npos;
  ToolFormat tool_format = declares_tools ? chat::find_tool_format(source) : ToolFormat::hermes;
};

ChatTemplate::ChatTemplate(std::string_view source, std::map<std::string, std::string> special_tokens)
    : compiled_(std::make_shared<const Compiled>(Compiled{std::string(source), std::move(special_tokens)})) {}

ChatPrompt ChatTemplate::render(std::span<const Message> messages, const ChatOptions& options, bool open_reply) const {
  const jinja::Text text = jinja::render(
      compiled_->body, chat::template_variables(compiled_->special_tokens, messages, options, open_reply));
  return {.text = std::string(text.view()), .plain = text.plain_ranges()};
}

std::vector<Message> ChatTemplate::spell_out_tools(std::span<const Message> messages,
                                                   std::span<const Tool> tools) const {
  std::vector<Message> result = compiled_->declares_tools ? std::vector(messages.begin(), messages.end())
                                                          : chat::declare_in_text(messages, tools);
  if (compiled_->writes_calls || compiled_->tool_format == ToolFormat::none) return result;
  for (Message& message : result) {
    if (message.tool_calls.empty()) continue;
    if (!message.content.empty()) message.content += '\n';
    message.content += chat::write_calls(chat::syntax_of(compiled_->tool_format), message.tool_calls);
    message.tool_calls.clear();
  }
  return result;
}

ReplyFormat ChatTemplate::reply_format(const ChatPrompt& prompt, const ChatOptions& options) const {
  ReplyFormat format{.thinking = compiled_->thinking};
  // Some models think though their template says nothing of it.
  const bool expected = options.thinking.value_or(options.thinking_budget.has_value());
  if (format.thinking.close.empty() && expected) format.thinking = think_tags();
  if (!format.thinking.close.empty()) {
    format.thinking.started = ends_with_marker(prompt, format.thinking.open);
    if (ends_with_marker(prompt, format.thinking.close)) format.thinking = {};
  }
  if (!options.tools.empty()) format.tools = compiled_->tool_format;
  format.declared = options.tools;
  return format;
}

const std::string& ChatTemplate::source() const { return compiled_->source; }

}  // namespace dunnock
