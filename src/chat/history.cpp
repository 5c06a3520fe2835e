#include "chat/history.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "chat/jinja/print.h"
#include "chat/markers.h"
#include "chat/variables.h"

namespace dunnock::chat {
namespace {

/// A message's stand-in is this, its index and an underscore. No usual filter changes digits.
constexpr std::string_view stand_in = "7310958246";

bool knows_role(std::string_view source, const std::string& role) {
  if (role == "system" || role == "user" || role == "assistant" || role == "tool") return true;
  const auto quoted = [&](char quote) { return source.find(quote + role + quote) != std::string_view::npos; };
  return !role.empty() && role != "function" && (quoted('\'') || quoted('"'));
}

bool has_text(const Message& message) { return !std::all_of(message.content.begin(), message.content.end(), is_space); }

}  // namespace

void adapt_roles(std::vector<Message>& messages, std::string_view source) {
  for (Message& message : messages) {
    if (!knows_role(source, message.role)) {
      if (message.role != "developer") {
        fail(ErrorKind::invalid_argument, "the chat template has no role '{}': use system, user, assistant or tool",
             base::printable(message.role));
      }
      message.role = "system";
    }
    if (message.role != "assistant" && (!message.tool_calls.empty() || !message.thinking.empty())) {
      fail(ErrorKind::invalid_argument,
           "a message of the role '{}' has tool calls or thinking, which only the "
           "assistant's can have",
           base::printable(message.role));
    }
  }
}

void declare_in_system(std::vector<Message>& messages, std::span<const Tool> tools) {
  if (tools.empty()) return;
  if (messages.empty() || messages[0].role != "system") messages.insert(messages.begin(), {.role = "system"});
  std::string& system = messages[0].content;
  system += system.empty() ? "You can call these tools:\n" : "\n\nYou can call these tools:\n";
  for (const Tool& tool : tools) system.append(jinja::to_json(declaration_of(tool)).view()) += '\n';
  system += "\nTo call one, write:\n<tool_call>\n{\"name\": NAME, \"arguments\": ARGUMENTS}\n</tool_call>";
}

void move_results_to_user(std::vector<Message>& messages) {
  bool after_result = false;
  for (Message& message : std::exchange(messages, {})) {
    const bool is_result = message.role == "tool";
    if (is_result) {
      // Many templates insist that user and assistant take turns.
      if (!after_result) messages.emplace_back();
      messages.back().content +=
          fmt::format("{}<tool_response>\n{}\n</tool_response>", after_result ? "\n" : "", message.content);
    } else {
      messages.push_back(std::move(message));
    }
    after_result = is_result;
  }
}

void move_calls_to_text(std::vector<Message>& messages, const Notation& notation) {
  for (Message& message : messages) {
    if (message.tool_calls.empty()) continue;
    if (!message.content.empty()) message.content += '\n';
    message.content += write_calls(notation, std::exchange(message.tool_calls, {}));
  }
}

/// The text itself cannot be sought in the prompt: templates trim and escape it, and two messages may say the same.
std::vector<std::size_t> find_left_out(std::span<const Message> messages, const Renderer& render) {
  std::vector<Message> probe;
  for (const Message& message : messages) {
    probe.push_back({.role = message.role,
                     .content = has_text(message) ? fmt::format("{}{}_", stand_in, probe.size()) : "",
                     .tool_calls = message.tool_calls,
                     .tool_call_id = message.tool_call_id,
                     .name = message.name});
  }
  std::string text;
  try {
    text = render(probe);
  } catch (const Error&) {
    return {};  // It demands a form of the text that the stand-ins lack, so it does read the text.
  }
  std::vector<bool> seen(messages.size());
  for (auto at = text.find(stand_in); at != std::string::npos; at = text.find(stand_in, at + 1)) {
    std::size_t index = seen.size();
    std::from_chars(text.data() + at + stand_in.size(), text.data() + text.size(), index);
    if (index < seen.size()) seen[index] = true;
  }
  std::vector<std::size_t> left_out;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    if (!seen[i] && messages[i].role != "assistant" && has_text(messages[i])) left_out.push_back(i);
  }
  return left_out;
}

void move_system_to_user(std::vector<Message>& messages, std::span<const std::size_t> indices) {
  std::vector<Message> result;
  std::string waiting;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    Message& message = messages[i];
    const bool is_system = message.role == "system" || message.role == "developer";
    if (is_system && std::binary_search(indices.begin(), indices.end(), i)) {
      waiting += message.content + "\n\n";
      continue;
    }
    if (message.role == "user") message.content.insert(0, std::exchange(waiting, {}));
    result.push_back(std::move(message));
  }
  if (!waiting.empty()) result.push_back({.content = waiting.substr(0, waiting.size() - 2)});
  messages = std::move(result);
}

}  // namespace dunnock::chat
