#include "chat/adapt.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "chat/history.h"
#include "dunnock/error.h"

namespace dunnock::chat {
namespace {

using Messages = std::vector<Message>;

/// What a template does with some messages.
struct Outcome {
  bool is_refused = false;
  std::vector<std::size_t> left_out = {};  ///< The messages whose text is missing, other than the assistant's.
  bool loses_reply = false;                ///< Whether a text or call of the assistant is missing.

  bool keeps_all() const { return !is_refused && left_out.empty() && !loses_reply; }
};

/// The text itself cannot be sought in the prompt: templates trim and escape it, and two messages may say the same. So
/// each text and call gets a numbered stand-in.
Outcome try_out(std::span<const Message> messages, const Renderer& render) {
  std::vector<std::size_t> owners;
  const auto next_stand_in = [&](std::size_t owner) {
    owners.push_back(owner);
    return fmt::format("{}{}_", stand_in, owners.size() - 1);
  };
  Messages trial;
  for (const Message& message : messages) {
    const std::size_t index = trial.size();
    trial.push_back({.role = message.role,
                     .content = has_text(message) ? next_stand_in(index) : message.content,
                     .thinking = message.thinking.empty() ? "" : "a",
                     .tool_calls = message.tool_calls,
                     .tool_call_id = message.tool_call_id,
                     .name = message.name});
    for (ToolCall& call : trial.back().tool_calls)
      call.arguments = fmt::format(R"({{"a":"{}"}})", next_stand_in(index));
  }
  std::string text;
  try {
    text = render(trial);
  } catch (const Error& error) {
    // No edit helps with a limit, and each further trial would run into it again.
    return {.is_refused = error.kind() != ErrorKind::unsupported};
  }
  std::vector<bool> seen(owners.size());
  for (auto at = text.find(stand_in); at != std::string::npos; at = text.find(stand_in, at + 1)) {
    std::size_t number = seen.size();
    std::from_chars(text.data() + at + stand_in.size(), text.data() + text.size(), number);
    if (number < seen.size()) seen[number] = true;
  }
  Outcome outcome;
  for (std::size_t number = 0; number < seen.size(); ++number) {
    if (seen[number]) continue;
    if (messages[owners[number]].role == "assistant") {
      outcome.loses_reply = true;
    } else {
      outcome.left_out.push_back(owners[number]);
    }
  }
  return outcome;
}

/// A template may demand a form of the text that the stand-ins lack.
bool renders(std::span<const Message> messages, const Renderer& render) {
  try {
    render(messages);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Message says(const char* role) { return {.role = role, .content = "a"}; }

Message calls(std::initializer_list<const char*> ids, const char* text = "") {
  Message message = {.role = "assistant", .content = text};
  for (const char* id : ids) message.tool_calls.push_back({.id = id, .name = "f"});
  return message;
}

Message answers(const char* id) { return {.role = "tool", .content = "a", .tool_call_id = id}; }

/// Learns what the template cannot take from short conversations that each have one feature, and edits that out.
class Adapter {
 public:
  Adapter(Messages& messages, const Renderer& render) : messages_(messages), render_(render) {}

  Outcome run() {
    const bool has_calls = std::ranges::any_of(
        messages_, [](const Message& message) { return message.role == "tool" || !message.tool_calls.empty(); });
    const bool takes_calls = has_calls && takes({user_, calls({id}), answers(id)});
    if (takes_calls) adapt_calls();
    adapt_system();
    adapt_turns(takes_calls);
    Outcome outcome = try_out(messages_, render_);
    if (outcome.left_out.empty()) return outcome;

    // What is left depends on a message's place: some templates show a result only right after a call.
    if (takes_calls) move_results_to_user(messages_, outcome.left_out);
    move_system_to_user(messages_, outcome.left_out);
    adapt_turns(takes_calls);
    return try_out(messages_, render_);
  }

 private:
  static constexpr const char* id = "abcdefghi";
  static constexpr const char* other_id = "bcdefghij";

  bool takes(const Messages& sample) const { return try_out(sample, render_).keeps_all(); }
  bool refuses(const Messages& sample) const { return try_out(sample, render_).is_refused; }

  void adapt_calls() {
    if (!takes({user_, calls({"call_1"}), answers("call_1")})) shorten_ids(messages_);
    if (!takes({user_, calls({id}, "a"), answers(id), assistant_, user_})) separate_text_from_calls(messages_);
    if (!takes({user_, calls({id, other_id}), answers(id), answers(other_id)})) separate_calls(messages_);
    if (refuses({user_, calls({id}), answers(other_id)})) name_results(messages_);
    if (refuses({user_, assistant_, answers(id)})) move_results_to_user(messages_, results_of_no_call());
  }

  std::vector<std::size_t> results_of_no_call() const {
    std::vector<std::size_t> indices;
    bool after_call = false;
    for (std::size_t i = 0; i < messages_.size(); ++i) {
      if (messages_[i].role != "tool") {
        after_call = !messages_[i].tool_calls.empty();
      } else if (!after_call) {
        indices.push_back(i);
      }
    }
    return indices;
  }

  void adapt_system() {
    if (std::ranges::none_of(messages_, is_system)) return;
    const Message system = says("system");
    if (!takes({system, system, user_})) merge_leading_system(messages_);
    if (takes({system, user_, assistant_, system, user_})) return;
    // A later one stays near its place, so that the start of the prompt does not change.
    std::vector<std::size_t> indices(messages_.size());
    std::iota(indices.begin(), indices.end(), 0);
    move_system_to_user(messages_, std::span(indices).subspan(takes({system, user_}) ? 1 : 0));
  }

  void adapt_turns(bool has_calls) {
    const bool has_user = std::ranges::count(messages_, "user", &Message::role) > 0;
    const bool needs_user =
        has_user ? has_calls && !takes({calls({id}), answers(id), user_}) : !takes({says("system")});
    if (needs_user) start_with_user(messages_);
    if (refuses({user_, user_})) alternate_roles(messages_);
    if (refuses({user_, {.role = "assistant"}, user_})) fill_empty_replies(messages_);
  }

  Messages& messages_;
  const Renderer& render_;
  Message user_ = says("user");
  Message assistant_ = says("assistant");
};

}  // namespace

std::optional<std::size_t> adapt_history(std::vector<Message>& messages, const Renderer& render) {
  Outcome outcome = try_out(messages, render);
  if (outcome.keeps_all() || (outcome.is_refused && renders(messages, render))) return {};
  outcome = Adapter(messages, render).run();
  return outcome.left_out.empty() ? std::nullopt : std::optional(outcome.left_out[0]);
}

}  // namespace dunnock::chat
