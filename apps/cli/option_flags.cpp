#include "option_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json_writer.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "inputs.h"

namespace dunnock::cli {
namespace {

std::string string_json(const std::string& text) {
  if (!base::is_valid_utf8(text)) throw UsageError("expects text in UTF-8");
  return base::json_quote(text);
}

std::string word_json(const std::string& text) { return string_json(base::lower_case(text)); }

/// What is no number stays a string, for the reader to refuse.
std::string number_json(const std::string& text) {
  // A double cannot hold every seed.
  const bool negative = text.starts_with('-');
  std::uint64_t whole = 0;
  const auto [end, error] = std::from_chars(text.data() + (negative ? 1 : 0), text.data() + text.size(), whole);
  if (error == std::errc() && *end == '\0') return (negative ? "-" : "") + std::to_string(whole);

  const std::optional<double> number = parse_number(text);
  if (number && std::isfinite(*number)) return fmt::format("{}", *number);
  return number && *number < 0 ? "-Infinity" : string_json(text);
}

/// "1,2" and "1=2" are both `[[1, 2]]`.
template <char Separator>
std::string numbers_json(const std::string& text) {
  std::vector<std::string> numbers = split(text, Separator);
  for (std::string& number : numbers) number = number_json(number);
  return fmt::format("[[{}]]", fmt::join(numbers, ", "));
}

std::string on_off_json(const std::string& text) {
  const std::string word = base::lower_case(text);
  if (word != "on" && word != "off") throw UsageError("expects on|off, not '" + text + "'");
  return word == "on" ? "true" : "false";
}

/// Schemas and grammars are often downloaded, and the page that shows one is easily saved in its place.
std::string file_json(const std::string& path) {
  const std::string source = read_document(path);
  base::reject_placeholder(source, path == "-" ? "standard input" : path);
  return base::json_quote(source);
}

/// How an option is typed.
struct Spelling {
  std::string value;
  std::string (*to_json)(const std::string& text);
  std::string names = {};  ///< If they do not follow from the option's.
};

Spelling spelling_of(const OptionInfo& option) {
  static const std::map<std::string_view, Spelling> special = {
      {"n", {"N", number_json, "-n,--candidates"}},
      {"stop_tokens", {"ID,...", numbers_json<','>}},
      {"logit_bias", {"ID=X", numbers_json<'='>}},
      {"json_schema", {"FILE", file_json}},
      {"regex", {"PATTERN", string_json}},
      {"grammar", {"FILE", file_json}},
      {"choices", {"TEXT", string_json, "--choice"}},
      {"tools", {"FILE", file_json}},
      {"tool_choice", {"NAME", string_json}},
      {"parallel_calls", {"on|off", on_off_json}},
      {"continue_final_message", {"on|off", on_off_json}},
      {"thinking", {"on|off", on_off_json}},
      {"variables", {"JSON", string_json}},
  };
  if (const auto found = special.find(option.name); found != special.end()) return found->second;
  if (!option.words.empty()) return {fmt::format("{}", fmt::join(option.words, "|")), word_json};
  if (option.type == OptionType::boolean) return {"", [](const std::string&) { return std::string("true"); }};
  if (option.type == OptionType::integer) return {"N", number_json};
  if (option.type == OptionType::number) return {"X", number_json};
  return {"TEXT", string_json};
}

}  // namespace

Flag option_flag(GivenOptions& reader, std::string_view name) {
  const OptionInfo& option = *find_option(name);
  Spelling spelling = spelling_of(option);
  if (spelling.names.empty()) {
    spelling.names = fmt::format("--{}", name);
    std::ranges::replace(spelling.names, '_', '-');
  }
  reader.rename(name, spelling.names.substr(spelling.names.find("--")));
  const Setter set = [&reader, &option, spelling](const std::string& text) {
    try {
      const std::string json = spelling.to_json(text);
      reader.set(option.name, json);
      reader.values.emplace_back(option.name, json);
    } catch (const OptionError& error) {
      // A bad file is a failure, and no wrong usage.
      if (spelling.value == "FILE")
        fail(error.kind(), "{}: {}", is_inline_document(text) ? error.label() : text, error.what());
      throw;
    }
  };
  const char* remark = option.type == OptionType::list ? ". Repeatable" : "";
  return {spelling.names, spelling.value, set, std::string(option.help) + remark};
}

std::vector<Flag> option_flags(GivenOptions& reader, OptionGroup group) {
  std::vector<Flag> flags;
  for (const OptionInfo& option : option_table()) {
    if (option.group == group) flags.push_back(option_flag(reader, option.name));
  }
  return flags;
}

}  // namespace dunnock::cli
