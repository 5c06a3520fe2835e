#include "chat_settings.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json.h"
#include "base/spelling.h"
#include "base/utf8.h"
#include "inputs.h"
#include "suggestions.h"
#include "typed_text.h"

namespace dunnock::cli {
namespace {

constexpr std::string_view markdown_setting = "markdown";

/// As its flag has it.
std::string setting_name(std::string_view option) {
  std::string name(option == "choices" ? "choice" : option);
  std::ranges::replace(name, '_', '-');
  return name;
}

/// Null for the one setting that is no option.
const OptionInfo* find_setting(std::string_view typed) {
  const auto is_typed = [&](std::string_view name) { return base::bare_letters(name) == base::bare_letters(typed); };
  if (is_typed(markdown_setting)) return nullptr;
  std::vector<std::string> names = {std::string(markdown_setting)};
  for (const OptionInfo& option : option_table()) {
    if (option.group == OptionGroup::results) continue;
    if (is_typed(names.emplace_back(setting_name(option.name)))) return &option;
  }
  for (const std::string_view fixed : {"draft", "template"}) {
    if (!is_typed(fixed)) continue;
    fail(ErrorKind::invalid_argument, "that is set when the chat starts: start again with --{}", fixed);
  }
  LoadOptions unused;
  for (const Flag& flag : loading_flags(unused).flags) {
    if (likely_names(typed, {flag.names}).empty() || !likely_names(typed, names).empty()) continue;
    fail(ErrorKind::invalid_argument, "that is set when the model loads: start again with {}", flag.names);
  }
  fail(ErrorKind::invalid_argument,
       "there is no setting '{}'{} (they are the flags for generating, sampling, "
       "constraining and the template in 'dunnock chat --help')",
       base::printable(typed, 40), did_you_mean(typed, names));
}

bool is_on(std::string_view name, std::string_view value) {
  const std::string word = base::lower_case(value);
  if (word == "on" || word == "off") return word == "on";
  fail(ErrorKind::invalid_argument, "{} expects on|off, not '{}'", name, base::printable(value, 40));
}

/// A stop is often a space or a line break, which can only be typed between quotes.
std::string without_json_quotes(std::string_view value) {
  if (value.size() < 2 || !value.starts_with('"') || !value.ends_with('"')) return std::string(value);
  return base::Json::parse(value, {.name = "the text in quotes"}).as<std::string>();
}

void set_as_flag(GivenOptions& options, const OptionInfo& option, std::string_view value) {
  const Flag flag = option_flag(options, option.name);
  const std::string name = setting_name(option.name);
  options.rename(option.name, name);
  if (flag.value.empty() && !is_on(name, value)) return;
  std::string text = flag.value == "TEXT" ? without_json_quotes(value) : std::string(value);
  if (flag.value == "FILE" && !is_inline_document(text)) text = dropped_path(value).string();
  try {
    flag.set(text);
  } catch (const UsageError& error) {
    fail(ErrorKind::invalid_argument, "{} {}", name, error.what());
  }
}

}  // namespace

ChatSettings::ChatSettings(const GivenOptions& flags, DecodeOptions decode)
    : given_(flags.values), decode_(std::move(decode)), chat_(flags.chat_options()) {}

void ChatSettings::set(std::string_view name, std::string_view value) {
  const OptionInfo* const option = find_setting(name);
  const bool resets = value == "default";
  if (option == nullptr) {
    markdown_ = resets || is_on(markdown_setting, value);
    return;
  }
  GivenOptions next;
  for (const auto& [given, json] : given_) {
    if (given == option->name && (resets || option->type != OptionType::list)) continue;
    next.set(given, json);
    next.values.emplace_back(given, json);
  }
  if (!resets) set_as_flag(next, *option, value);

  DecodeOptions decode = next.decode_options();
  decode.logprobs = decode_.logprobs;
  decode.cancel = decode_.cancel;
  decode.draft = decode_.draft;
  if (option->name != "seed") decode.seed = decode_.seed;  // A retry has moved it on.
  chat_ = next.chat_options();
  decode_ = std::move(decode);
  given_ = std::move(next.values);
}

std::vector<std::string> ChatSettings::describe(const Model& model, std::string_view name) const {
  const OptionInfo* const only = name.empty() ? nullptr : find_setting(name);
  const base::Json sampling =
      base::Json::parse(sampling_to_json(resolve_sampling(model.generation_defaults(), decode_)));
  std::vector<std::string> lines;
  const auto add = [&](std::string_view option, std::string_view value) {
    if (!name.empty() && option != (only == nullptr ? markdown_setting : only->name)) return;
    if (value == "true" || value == "false") value = value == "true" ? "on" : "off";
    lines.push_back(fmt::format("{} {}", setting_name(option), base::printable(value, 60)));
  };
  for (const auto& [option, value] : sampling.members()) add(option, value.dump());
  for (const auto& [option, json] : given_) {
    if (!sampling.contains(option) && option != "seed") add(option, json);
  }
  add("seed", decode_.seed ? std::to_string(*decode_.seed) : "random");
  add(markdown_setting, markdown_ ? "on" : "off");
  if (lines.empty()) add(only->name, "default");
  return lines;
}

}  // namespace dunnock::cli
