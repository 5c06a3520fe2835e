#include "chat/history.h"

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "chat/jinja/print.h"
#include "chat/markers.h"
#include "chat/messages.h"
#include "chat/variables.h"

namespace dunnock::chat {
namespace {

bool knows_role(std::string_view source, const std::string& role) {
  if (role == "system" || role == "user" || role == "assistant" || role == "tool") return true;
  const auto quoted = [&](char quote) { return source.find(quote + role + quote) != std::string_view::npos; };
  return !role.empty() && role != "function" && (quoted('\'') || quoted('"'));
}

void append_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

std::string result_as_text(const Message& result) {
  return fmt::format("<tool_response>\n{}\n</tool_response>", result.content);
}

/// It depends only on the id, or on the `place` of one that is missing, so a longer history has the same start.
std::string short_id(const std::string& id, std::size_t place) {
  if (id.size() == 9 && id.find_first_not_of(call_id_alphabet) == std::string::npos) return id;
  std::vector<unsigned char> bytes(id.begin(), id.end());
  std::seed_seq seed(bytes.begin(), bytes.end());
  std::mt19937_64 random = id.empty() ? std::mt19937_64(place) : std::mt19937_64(seed);
  return draw_call_id(random);
}

}  // namespace

bool has_text(const Message& message) { return !std::all_of(message.content.begin(), message.content.end(), is_space); }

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
  append_paragraph(system, "You can call these tools:\n");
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
      messages.back().content += (after_result ? "\n" : "") + result_as_text(message);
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

void wrap_broken_arguments(std::vector<Message>& messages) {
  for (Message& message : messages) {
    for (ToolCall& call : message.tool_calls) {
      if (!has_arguments(call)) call.arguments = R"({"invalid_json":)" + base::json_quote(call.arguments) + "}";
    }
  }
}

void shorten_ids(std::vector<Message>& messages) {
  std::deque<std::string> waiting;
  std::size_t place = 0;
  for (Message& message : messages) {
    if (!message.tool_calls.empty()) waiting.clear();
    for (ToolCall& call : message.tool_calls) waiting.push_back(call.id = short_id(call.id, place++));
    if (message.role != "tool") continue;
    std::string& id = message.tool_call_id;
    id = id.empty() && !waiting.empty() ? waiting.front() : short_id(id, place++);
    if (const auto call = std::ranges::find(waiting, id); call != waiting.end()) waiting.erase(call);
  }
}

void name_results(std::vector<Message>& messages) {
  std::map<std::string, std::string> names;
  for (Message& message : messages) {
    for (const ToolCall& call : message.tool_calls) names[call.id] = call.name;
    if (message.role != "tool" || !message.name.empty()) continue;
    const auto call = names.find(message.tool_call_id);
    message.name = call == names.end() ? "unknown" : call->second;
  }
}

void separate_calls(std::vector<Message>& messages) {
  std::vector<Message> all = std::exchange(messages, {});
  for (auto next = all.begin(); next != all.end();) {
    Message message = std::move(*next++);
    if (message.tool_calls.size() <= 1) {
      messages.push_back(std::move(message));
      continue;
    }
    const auto end = std::find_if(next, all.end(), [](const Message& one) { return one.role != "tool"; });
    // Results that share an id, or have none, keep their order.
    std::multimap<std::string, Message> results;
    for (; next != end; ++next) results.emplace(std::string(next->tool_call_id), std::move(*next));
    for (ToolCall& call : std::exchange(message.tool_calls, {})) {
      auto result = results.lower_bound(call.id);
      if (result == results.end() || result->first != call.id) result = results.lower_bound("");
      const bool is_answered = result != results.end() && (result->first == call.id || result->first.empty());
      message.tool_calls.push_back(std::move(call));
      messages.push_back(std::exchange(message, {.role = "assistant"}));
      if (is_answered) messages.push_back(std::move(results.extract(result).mapped()));
    }
    for (auto& entry : results) messages.push_back(std::move(entry.second));
  }
}

void separate_text_from_calls(std::vector<Message>& messages) {
  for (Message& message : std::exchange(messages, {})) {
    if (!message.tool_calls.empty() && has_text(message)) {
      messages.push_back({.role = message.role, .content = std::exchange(message.content, {}), .name = message.name});
    }
    messages.push_back(std::move(message));
  }
}

void merge_leading_system(std::vector<Message>& messages) {
  const auto end = std::find_if_not(messages.begin(), messages.end(), is_system);
  if (end == messages.begin()) return;
  for (auto next = messages.begin() + 1; next != end; ++next) append_paragraph(messages[0].content, next->content);
  messages.erase(messages.begin() + 1, end);
}

void move_results_to_user(std::vector<Message>& messages, std::span<const std::size_t> indices) {
  for (const std::size_t index : indices) {
    if (messages[index].role == "tool") messages[index] = {.content = result_as_text(messages[index])};
  }
}

void start_with_user(std::vector<Message>& messages) {
  const auto first = std::find_if_not(messages.begin(), messages.end(), is_system);
  if (first == messages.end() || first->role != "user") messages.insert(first, Message());
}

void alternate_roles(std::vector<Message>& messages) {
  const auto is_turn = [](const Message& one) {
    return one.role == "user" || (one.role == "assistant" && one.tool_calls.empty());
  };
  std::string due = "user";
  for (Message& message : std::exchange(messages, {})) {
    if (is_turn(message) && message.role != due) {
      if (!messages.empty() && is_turn(messages.back())) {
        append_paragraph(messages.back().content, message.content);
        append_paragraph(messages.back().thinking, message.thinking);
        continue;
      }
      messages.push_back({.role = due});
    } else if (is_turn(message)) {
      due = due == "user" ? "assistant" : "user";
    }
    messages.push_back(std::move(message));
  }
}

void fill_empty_replies(std::vector<Message>& messages) {
  for (Message& message : messages) {
    if (message.role == "assistant" && message.content.empty() && message.tool_calls.empty()) message.content = " ";
  }
}

void move_system_to_user(std::vector<Message>& messages, std::span<const std::size_t> indices) {
  auto users_left = std::ranges::count(messages, "user", &Message::role);
  std::vector<Message> result;
  std::string waiting;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    Message& message = messages[i];
    if (message.role == "user") {
      message.content.insert(0, std::exchange(waiting, {}));
      --users_left;
    } else if (is_system(message) && std::binary_search(indices.begin(), indices.end(), i)) {
      if (users_left > 0) {
        waiting += message.content + "\n\n";
        continue;
      }
      message.role = "user";
    }
    result.push_back(std::move(message));
  }
  messages = std::move(result);
}

}  // namespace dunnock::chat
