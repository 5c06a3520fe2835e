#include "chat/continuation.h"

#include <string>
#include <string_view>
#include <utility>

#include "base/fail.h"
#include "chat/adapt.h"
#include "chat/markers.h"
#include "chat/thinking_splitter.h"

namespace dunnock::chat {
namespace {

/// Whether the template, and not a message, has ended the prompt with `marker`, whitespace aside.
bool ends_with_marker(const ChatPrompt& prompt, std::string_view marker) {
  const std::string_view text = std::string_view(prompt.text).substr(0, prompt.text.find_last_not_of(spaces) + 1);
  return text.ends_with(marker) && (prompt.plain.empty() || prompt.plain.back().end <= text.size() - marker.size());
}

/// As the template writes the last message, up to the end of its content. Nothing if it leaves that out.
std::optional<ChatPrompt> cut_in_content(std::span<const Message> messages, const HistoryRenderer& render) {
  // No stand-in of a trial ends so, and a template that trims cannot reach the whitespace before it.
  const std::string end = std::string(stand_in) + "__";
  std::vector<Message> marked(messages.begin(), messages.end());
  marked.back().content += end;
  const jinja::Text text = render(std::move(marked), false);
  const std::size_t at = text.view().rfind(end);
  if (at == std::string_view::npos) return {};
  ChatPrompt prompt = prompt_of(text.slice(0, at));
  prompt.continued = messages.back();
  return prompt;
}

}  // namespace

ChatPrompt prompt_of(const jinja::Text& text) {
  return {.text = std::string(text.view()), .plain = text.plain_ranges()};
}

bool continues_last(std::span<const Message> messages, std::optional<bool> asked, bool open_reply) {
  const bool is_assistants = !messages.empty() && messages.back().role == "assistant";
  const bool can = is_assistants && messages.back().tool_calls.empty();
  if (asked == true && !can) {
    fail(ErrorKind::invalid_argument, "the last message cannot be continued: {}",
         is_assistants ? "it has tool calls" : "it is not the assistant's");
  }
  return can && asked.value_or(open_reply);
}

ChatPrompt continued_prompt(std::span<const Message> messages, const ThinkingFormat& thinking,
                            const HistoryRenderer& render, const MarkerTest& is_marker) {
  Message last = messages.back();
  const bool thinks = !thinking.close.empty();
  const bool has_marker = thinks && trim_start(last.content).starts_with(thinking.open);
  if (!last.content.empty() && !has_marker) {
    if (std::optional<ChatPrompt> prompt = cut_in_content(messages, render)) return *std::move(prompt);
  }

  // Templates close or drop the thinking of a message, so this one is written after the opening of a new reply.
  jinja::Text text = render({messages.begin(), messages.end() - 1}, true);
  const ThinkingFormat left = thinking_after(prompt_of(text), thinking);
  bool ends_in_thinking = false;
  std::string said = last.content;
  if (has_marker) {
    const std::string thought(trim_start(trim_start(last.content).substr(thinking.open.size())));
    ThinkingSplitter splitter(thinking);
    ThinkingSplitter::Parts parts;
    splitter.push(last.content, parts);
    ends_in_thinking = splitter.phase() == ThinkingSplitter::Phase::thinking;
    last.thinking = ends_in_thinking ? thought : parts.thinking;
    last.content = parts.answer;
    if (left.started) said = thought;
  } else if (last.content.empty() && !last.thinking.empty() && !left.close.empty()) {
    ends_in_thinking = true;
    said = (left.started ? "" : thinking.open + "\n") + last.thinking;
  } else if (!last.content.empty() && left.started) {
    said = thinking.close + thinking.gap + last.content;
  }
  ChatPrompt prompt = prompt_of(text.append(text_with_markers(said, is_marker)));
  prompt.continued = std::move(last);
  prompt.ends_in_thinking = ends_in_thinking;
  return prompt;
}

ThinkingFormat thinking_after(const ChatPrompt& prompt, ThinkingFormat format) {
  if (format.close.empty()) return format;
  if (prompt.continued && prompt.ends_in_thinking) {
    format.started = true;
    format.resumed = !prompt.continued->thinking.empty();
    return format;
  }
  if ((prompt.continued && !prompt.continued->content.empty()) || ends_with_marker(prompt, format.close)) return {};
  format.started = ends_with_marker(prompt, format.open);
  return format;
}

}  // namespace dunnock::chat
