#include <algorithm>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "chat/adapt.h"
#include "chat/channels/prompt.h"
#include "chat/continuation.h"
#include "chat/history.h"
#include "chat/jinja/syntax.h"
#include "chat/markers.h"
#include "chat/media_parts.h"
#include "chat/messages.h"
#include "chat/settings.h"
#include "chat/tools/notation.h"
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

/// Clients send these to every model, and they mean nothing to one that does not think.
bool is_thinking_setting(std::string_view name) {
  constexpr std::string_view names[] = {"enable_thinking",   "thinking",       "reasoning_effort",
                                        "preserve_thinking", "clear_thinking", "keep_past_thinking"};
  return std::find(std::begin(names), std::end(names), name) != std::end(names);
}

void refuse_unread_variables(const jinja::Body& body, std::string_view variables) {
  for (const auto& [name, value] : chat::parse_object(variables, "the template's variables").members()) {
    if (value.is_null() || is_thinking_setting(name) || reads_variable(body, name)) continue;
    fail(ErrorKind::invalid_argument, "the chat template does not use the variable '{}'", base::printable(name));
  }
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

}  // namespace

std::vector<Token> ChatPrompt::encode(const Tokenizer& tokenizer) const {
  if (!media.empty()) fail(ErrorKind::invalid_argument, "a prompt with pictures or sounds needs Model::tokenize_chat");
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
  chat::TextsByName special_tokens;
  std::shared_ptr<const Compiled> tool_use = {};  ///< A JSON file may have a second template, for chats with tools.
  jinja::Body body = parse_template(source);
  ThinkingFormat thinking = find_thinking_format(source);
  bool has_channels = chat::detect_tool_format(source) == ToolFormat::harmony;
  bool declares_tools = reads_variable(body, "tools");
  bool writes_calls = declares_tools && source.find("tool_calls") != std::string::npos;
  ToolFormat own_format = declares_tools ? chat::detect_tool_format(source) : ToolFormat::none;
  ToolFormat tool_format = own_format == ToolFormat::none ? ToolFormat::hermes : own_format;
  bool needs_parts = source.find("image") != std::string::npos && !shows_text(false) && shows_text(true);

  /// Some templates of models that see take a message's content only as a list of parts.
  bool shows_text(bool as_parts) const {
    const Message message = {.content = std::string(chat::stand_in)};
    try {
      const auto variables = chat::template_variables(special_tokens, {&message, 1}, {}, true, {}, as_parts);
      return jinja::render(body, variables).view().find(chat::stand_in) != std::string_view::npos;
    } catch (const Error&) {
      return false;
    }
  }

  const Compiled& pick(std::span<const Tool> tools) const {
    return tool_use && !tools.empty() && tool_use->own_format != ToolFormat::none ? *tool_use : *this;
  }

  /// A template is not shown the tools if it would teach a notation that we cannot read.
  bool handles(std::span<const Tool> tools) const {
    return tools.empty() ? declares_tools : own_format != ToolFormat::none;
  }

  /// Some models think though their template says nothing of it.
  ThinkingFormat thinking_under(const ChatOptions& options) const {
    if (has_channels) return {};
    const bool expected = options.thinking.value_or(options.thinking_budget.has_value());
    return thinking.close.empty() && expected ? think_tags() : thinking;
  }

  /// Whether `tag` is, or starts, a marker of thinking or of calls.
  bool is_reply_marker(std::string_view tag) const {
    if (has_channels) return false;  // Theirs start and end messages.
    const ThinkingFormat thought = thinking.close.empty() ? think_tags() : thinking;
    return std::ranges::any_of(chat::reply_markers(thought, notation()),
                               [&](auto marker) { return marker.starts_with(tag); });
  }

  const chat::Notation& notation() const { return chat::notation_of(tool_format); }

  /// What the template writes around the messages of each role.
  std::string turn_frames() const {
    std::string frames;
    for (const auto& roles :
         {std::vector{"user", "assistant", "user"}, {"system", "user", "assistant"}, {"user", "assistant", "tool"}}) {
      std::vector<Message> messages;
      messages.reserve(roles.size());
      for (const char* role : roles) messages.push_back({.role = role, .content = "a", .tool_call_id = "abcdefghi"});
      try {
        frames += render(messages, {}, true, {}).view();
      } catch (const Error&) {
        continue;  // It lacks one of these roles.
      }
    }
    return frames;
  }

  chat::MarkerTest marker_test(const Tokenizer* tokenizer, const MediaEncoder* encoder = nullptr) const {
    std::string of_media;
    for (const MediaKind kind : {MediaKind::image, MediaKind::audio}) {
      if (encoder != nullptr && encoder->takes(kind)) of_media += encoder->marker(kind);
    }
    return [this, tokenizer, of_media, frames = std::optional<std::string>()](std::string_view tag) mutable {
      if (is_reply_marker(tag)) return true;
      if (of_media.find(tag) != std::string::npos) return false;
      // A control token adds nothing to a reply's text, so its spelling there was written in ordinary tokens.
      const auto token = tokenizer != nullptr ? chat::single_token(*tokenizer, tag) : std::nullopt;
      if (!token || tokenizer->is_control(*token) || std::ranges::count(tokenizer->special().end, *token) > 0)
        return false;
      if (!frames) frames = turn_frames();
      return frames->find(tag) == std::string::npos;
    };
  }

  jinja::Text render(std::span<const Message> messages, const ChatOptions& options, bool open_reply,
                     const chat::MarkerTest& is_marker) const {
    return jinja::render(
        body, chat::template_variables(special_tokens, messages, options, open_reply, is_marker, needs_parts));
  }

  void spell_out_tools(std::vector<Message>& messages, std::span<const Tool> tools) const {
    if (has_channels && !tools.empty() && !writes_calls) {
      fail(ErrorKind::unsupported, "the chat template is in the Harmony format, but has no place for tools");
    }
    chat::wrap_broken_arguments(messages);
    if (!handles(tools)) {
      chat::move_results_to_user(messages);
      chat::declare_in_system(messages, tools);
    }
    if (!handles(tools) || !writes_calls) chat::move_calls_to_text(messages, notation());
  }

  chat::MediaTags::Rendered adapt_and_render(std::vector<Message> messages, ChatOptions options, bool open_reply,
                                             const chat::MarkerTest& is_marker, const MediaEncoder* encoder) const {
    const chat::MediaTags tags(messages);
    chat::check_names(options.tools);
    chat::adapt_roles(messages, source);
    spell_out_tools(messages, options.tools);
    if (has_channels) chat::adapt_to_channels(messages, options);
    if (!handles(options.tools)) options.tools.clear();
    const std::optional<std::size_t> left_out = chat::adapt_history(messages, [&](std::span<const Message> trial) {
      return std::string(render(trial, options, open_reply, {}).view());
    });

    jinja::Text text = render(messages, options, open_reply, is_marker);
    if (text.empty()) fail(ErrorKind::invalid_argument, "the chat template made an empty prompt of the messages");
    if (left_out && !reads_variable(body, "messages")) {
      fail(
          ErrorKind::invalid_argument,
          "the chat template never reads 'messages', so the model would not see them: it must be Jinja that loops over "
          "messages, as in transformers");
    }
    if (left_out) {
      fail(ErrorKind::invalid_argument, "the chat template leaves out the text of a message of the role '{}'",
           base::printable(messages[*left_out].role));
    }
    if (tags.empty()) return {std::move(text)};
    return tags.render(messages, *encoder, [&](auto shown) { return render(shown, options, open_reply, is_marker); });
  }
};

ChatTemplate::ChatTemplate(std::string_view source, std::map<std::string, std::string> special_tokens) {
  const auto settings = chat::as_settings(source);
  if (!settings) {
    compiled_ = std::make_shared<const Compiled>(Compiled{std::string(source), std::move(special_tokens)});
    return;
  }
  chat::TextsByName templates;
  chat::add_templates(templates, *settings);
  if (!templates.contains("default")) {
    settings->reject("there is no default chat_template: look for chat_template.jinja beside this file");
  }
  // The model's own spellings come first, since its tokenizer reads the prompt.
  chat::TextsByName from_file;
  chat::add_special_tokens(from_file, *settings);
  special_tokens.merge(from_file);
  std::shared_ptr<const Compiled> tool_use;
  if (templates.contains("tool_use")) {
    tool_use = std::make_shared<const Compiled>(Compiled{templates["tool_use"], special_tokens});
  }
  compiled_ = std::make_shared<const Compiled>(Compiled{templates["default"], special_tokens, tool_use});
}

ChatPrompt ChatTemplate::apply(std::span<const Message> messages, const ChatOptions& options, bool open_reply,
                               const Tokenizer* tokenizer, const MediaEncoder* media_encoder) const {
  chat::check_media(messages, media_encoder);
  const Compiled& compiled = compiled_->pick(options.tools);
  const chat::MarkerTest is_marker = compiled.marker_test(tokenizer, media_encoder);
  std::vector<Attachment> media;
  const chat::HistoryRenderer render = [&](std::vector<Message> history, bool opens_reply) {
    auto rendered = compiled.adapt_and_render(std::move(history), options, opens_reply, is_marker, media_encoder);
    media = std::move(rendered.media);
    return std::move(rendered.text);
  };
  ChatPrompt prompt = chat::continues_last(messages, options.continue_final_message, open_reply)
                          ? chat::continued_prompt(messages, compiled.thinking_under(options), render, is_marker)
                          : chat::prompt_of(render({messages.begin(), messages.end()}, open_reply));
  if (compiled.has_channels) chat::resume_analysis(prompt);
  refuse_unread_variables(compiled.body, options.variables);
  prompt.media = std::move(media);
  return prompt;
}

ChatPrompt ChatTemplate::render(std::span<const Message> messages, const ChatOptions& options, bool open_reply) const {
  const bool has_own = compiled_->tool_use && !options.tools.empty();
  const Compiled& compiled = has_own ? *compiled_->tool_use : *compiled_;
  ChatPrompt prompt = chat::prompt_of(compiled.render(messages, options, open_reply, compiled.marker_test(nullptr)));
  // Their markers are not known here. They are listed all the same, so that the prompt cannot be used without them.
  for (const Message& message : messages) {
    for (const Attachment& attached : message.media) prompt.media.emplace_back(attached.media, prompt.text.size());
  }
  return prompt;
}

std::vector<Message> ChatTemplate::spell_out_tools(std::span<const Message> messages,
                                                   std::span<const Tool> tools) const {
  std::vector<Message> result(messages.begin(), messages.end());
  const chat::MediaTags tags(result);
  compiled_->pick(tools).spell_out_tools(result, tools);
  for (Message& message : result) tags.restore(message);
  return result;
}

ReplyFormat ChatTemplate::reply_format(const ChatPrompt& prompt, const ChatOptions& options) const {
  const Compiled& compiled = compiled_->pick(options.tools);
  ReplyFormat format{.thinking = chat::thinking_after(prompt, compiled.thinking_under(options)),
                     .parallel_calls = options.parallel_calls && options.required_tool.empty()};
  if (!options.tools.empty()) format.tools = compiled.tool_format;
  if (compiled.has_channels) format.channel = chat::channel_after(prompt);
  format.declared = options.tools;
  return format;
}

const std::string& ChatTemplate::source() const { return compiled_->source; }

}  // namespace dunnock
