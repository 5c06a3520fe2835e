#include "chat/channels/prompt.h"

#include <string>
#include <string_view>
#include <utility>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "chat/channels/markers.h"
#include "chat/messages.h"

namespace dunnock::chat {
namespace {

/// The template refuses a reply that quotes one of these, so an invisible word joiner goes into it.
void break_up_headers(std::string& text) {
  for (const std::string_view header : {channels::thinking_header, channels::answer_header}) {
    std::string broken;
    std::string_view rest = text;
    for (auto at = rest.find(header); at != std::string_view::npos; at = rest.find(header)) {
      broken.append(rest.substr(0, at + channels::channel.size())).append("\xE2\x81\xA0");
      rest.remove_prefix(at + channels::channel.size());
    }
    text = std::move(broken.append(rest));
  }
}

/// Since the last answer, the template shows what came before a call as analysis, but takes only one text for it.
/// In a message of its own the other would pass for an answer, and hide the thinking of the calls before it.
void join_text_to_thinking(std::vector<Message>& messages) {
  for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
    if (message->role != "assistant") continue;
    if (message->tool_calls.empty()) return;
    if (!message->thinking.empty() && !message->content.empty()) message->thinking += "\n\n";
    message->thinking += std::exchange(message->content, {});
  }
}

/// The model knows low, medium and high.
std::string with_known_effort(std::string_view variables) {
  base::JsonWriter out;
  out.begin_object();
  for (const auto& [name, value] : parse_object(variables, "the template's variables").members()) {
    const std::string_view effort = name == "reasoning_effort" && value.is_string() ? value.as_string() : "";
    if (effort == "none" || effort == "minimal") {
      out.field(name, "low");
    } else if (effort == "xhigh" || effort == "max") {
      out.field(name, "high");
    } else if (name != "reasoning_effort" || !value.is_null()) {
      out.key(name).raw(value.dump());
    }
  }
  return out.end_object().text();
}

}  // namespace

void adapt_to_channels(std::vector<Message>& messages, ChatOptions& options) {
  join_text_to_thinking(messages);
  for (Message& message : messages) {
    if (message.role != "assistant") continue;
    break_up_headers(message.content);
    break_up_headers(message.thinking);
  }
  options.variables = with_known_effort(options.variables);
}

void resume_analysis(ChatPrompt& prompt) {
  if (!prompt.continued || !prompt.continued->content.empty() || prompt.continued->thinking.empty()) return;
  const std::size_t begin = prompt.text.append(channels::thinking_header).size();
  prompt.text += base::repair_utf8(prompt.continued->thinking);
  prompt.plain.push_back({begin, prompt.text.size()});
  prompt.ends_in_thinking = true;
}

Channel channel_after(const ChatPrompt& prompt) {
  if (prompt.ends_in_thinking) return Channel::analysis;
  return prompt.continued && !prompt.continued->content.empty() ? Channel::final : Channel::header;
}

}  // namespace dunnock::chat
