#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/utf8.h"
#include "dunnock/option_table.h"
#include "options/table.h"

namespace dunnock {
namespace {

constexpr std::size_t longest_quoted_value = 60;

[[noreturn]] void refuse(const std::string& label, std::string_view problem) {
  throw OptionError(ErrorKind::invalid_argument, label, fmt::format("{} {}", label, problem));
}

const OptionInfo& known_option(std::string_view name) {
  const OptionInfo* option = find_option(name);
  if (option == nullptr) refuse(base::printable(name), "is not an option");
  return *option;
}

void read_value(const OptionInfo& option, std::string_view json, const std::string& label, options::Values& values) {
  const bool non_finite = option.type != OptionType::document;
  const base::Json value =
      base::Json::parse(json, {.name = label, .error = ErrorKind::invalid_argument, .non_finite = non_finite});
  if (!option.words.empty() && std::ranges::find(option.words, value.as_string()) == option.words.end()) {
    value.reject("an unknown word");
  }
  const options::Table& table = options::table();
  table.readers[static_cast<std::size_t>(&option - table.options.data())](values, value);
}

}  // namespace

std::span<const OptionInfo> option_table() { return options::table().options; }

const OptionInfo* find_option(std::string_view name) {
  const std::span<const OptionInfo> table = option_table();
  const auto found = std::ranges::find(table, name, &OptionInfo::name);
  return found == table.end() ? nullptr : &*found;
}

struct OptionReader::State {
  options::Values values;
  std::set<std::string_view> given;
  std::map<std::string_view, std::string> labels;

  std::string label(std::string_view name) const {
    const auto found = labels.find(name);
    return found == labels.end() ? std::string(name) : found->second;
  }

  /// The option that gives the constraint. Empty if none does.
  std::string_view constraint_kind() const {
    std::string_view kind = values.decode.constraint ? "constraint" : "";
    for (const std::string_view name : {"json_schema", "regex", "grammar", "choices"}) {
      if (!given.contains(name)) continue;
      if (!kind.empty()) {
        refuse(label(name), fmt::format("cannot be combined with {}: give only one of them", label(kind)));
      }
      kind = name;
    }
    return kind;
  }

  std::shared_ptr<const Constraint> compile_constraint() const {
    const std::string_view kind = constraint_kind();
    try {
      if (kind == "json_schema") return json_schema_constraint(values.json_schema, values.schema_options);
      if (kind == "regex") return regex_constraint(values.regex);
      if (kind == "grammar") return grammar_constraint(values.grammar);
      if (kind == "choices") return choice_constraint(values.choices);
    } catch (const Error& error) {
      throw OptionError(error.kind(), label(kind), error.what());
    }
    return values.decode.constraint;
  }

  ChatOptions chat_options() const {
    ChatOptions chat = values.chat;
    try {
      if (given.contains("tool_choice")) options::read_tool_choice(values.tool_choice, chat, label("tools"));
    } catch (const Error& error) {
      refuse(label("tool_choice"), error.what());
    }
    return chat;
  }
};

OptionReader::OptionReader() : state_(std::make_unique<State>()) {}
OptionReader::OptionReader(DecodeOptions defaults) : OptionReader() { state_->values.decode = std::move(defaults); }
OptionReader::OptionReader(OptionReader&& other) noexcept = default;
OptionReader& OptionReader::operator=(OptionReader&& other) noexcept = default;
OptionReader::~OptionReader() = default;

void OptionReader::rename(std::string_view name, std::string label) {
  state_->labels[known_option(name).name] = std::move(label);
}

void OptionReader::set(std::string_view name, std::string_view json) {
  const OptionInfo& option = known_option(name);
  if (json == "null") return;
  const std::string label = state_->label(name);
  try {
    read_value(option, json, label, state_->values);
  } catch (const Error& error) {
    if (option.range.empty()) throw OptionError(error.kind(), label, error.what());
    refuse(label, fmt::format("must be {}, not {}", option.range, base::printable(json, longest_quoted_value)));
  }
  state_->given.insert(option.name);
}

bool OptionReader::has(std::string_view name) const { return state_->given.contains(name); }

bool OptionReader::has(OptionGroup group) const {
  return std::ranges::any_of(state_->given, [&](std::string_view name) { return known_option(name).group == group; });
}

void OptionReader::check() const {
  const std::string_view kind = state_->constraint_kind();
  for (const std::string_view name : {"json_language", "max_whitespace"}) {
    if (has(name) && kind != "json_schema") refuse(state_->label(name), "needs " + state_->label("json_schema"));
  }
  // Once a constraint is met it allows nothing but end tokens.
  if (state_->values.decode.ignore_stops && !kind.empty()) {
    refuse(state_->label("ignore_stops"), "cannot be combined with " + state_->label(kind));
  }
  state_->chat_options();
}

DecodeOptions OptionReader::decode_options() const {
  check();
  DecodeOptions decode = state_->values.decode;
  decode.constraint = state_->compile_constraint();
  return decode;
}

ChatOptions OptionReader::chat_options() const {
  check();
  return state_->chat_options();
}

}  // namespace dunnock
