#include "style.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/json_writer.h"
#include "fields.h"

namespace dunnock::server {
namespace {

struct Effort {
  std::string_view word;
  std::optional<std::size_t> thinking_budget;
};

constexpr std::array efforts = {Effort{"minimal", 128}, Effort{"low", 1024}, Effort{"medium", 8192},
                                Effort{"high", {}},     Effort{"xhigh", {}}, Effort{"max", {}}};

/// Returns false if the template has no such variable. One that the request sets itself stays.
bool pass_to_template(const ChatTemplate& chat_template, std::string_view name, std::string_view word,
                      ChatOptions& chat) {
  // Only a mention inside a tag counts, since the template's own text may use the word.
  const std::string& source = chat_template.source();
  const auto in_tag = [&](std::size_t place) {
    const std::size_t brace = source.find_last_of("{}", place);
    return brace != std::string::npos && source[brace] == '{' && source[brace + 1] != '#';
  };
  std::size_t place = source.find(name);
  while (place != std::string::npos && !in_tag(place)) place = source.find(name, place + 1);
  if (place == std::string::npos) return false;

  const base::Json given = base::Json::parse(chat.variables.empty() ? "{}" : chat.variables);
  base::JsonWriter out;
  out.begin_object();
  for (const auto& [key, value] : given.members()) out.key(key).raw(value.dump());
  if (!given.contains(name)) out.field(name, word);
  chat.variables = out.end_object().text();
  return true;
}

void instruct(std::vector<Message>& messages, const std::string& sentence) {
  if (messages.empty()) return;
  if (messages.front().role == "system" || messages.front().role == "developer") {
    messages.front().content += "\n\n" + sentence;
  } else {
    messages.insert(messages.begin(), {.role = "system", .content = sentence});
  }
}

}  // namespace

bool is_effort(std::string_view word) { return std::ranges::count(efforts, word, &Effort::word) > 0; }

void apply_style(const ChatTemplate& chat_template, Request& request) {
  ChatOptions& chat = request.chat;
  const auto effort = std::ranges::find(efforts, request.effort, &Effort::word);
  if (effort != efforts.end() && !pass_to_template(chat_template, "reasoning_effort", effort->word, chat)) {
    if (!chat.thinking_budget) chat.thinking_budget = effort->thinking_budget;
  }

  const std::string& verbosity = request.verbosity;
  if (verbosity.empty()) return;
  if (verbosity != "low" && verbosity != "medium" && verbosity != "high") {
    refuse("verbosity", "must be low, medium or high");
  }
  if (pass_to_template(chat_template, "verbosity", verbosity, chat) || verbosity == "medium") return;
  instruct(request.messages, verbosity == "low" ? "Keep your answers brief." : "Give detailed answers.");
}

}  // namespace dunnock::server
