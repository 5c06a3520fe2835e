#include "syntax.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdlib>

#include "base/ascii.h"
#include "suggestions.h"

namespace dunnock::cli {
namespace {

// CLI11 reads meanings into some text: "[a,b]" is a list, "%%" a separator, and "--- a diff" a flag. A mark in front
// keeps such an argument as it is.
constexpr char mark = '\x01';

std::string protect(const std::string& argument) {
  const std::size_t name_end = std::min(argument.find_first_of("= \t\n"), argument.size());
  if (argument.starts_with('-') && !argument.starts_with("---")) {
    if (name_end == argument.size()) return argument;
    if (argument[name_end] == '=') return argument.substr(0, name_end + 1) + mark + argument.substr(name_end + 1);
  }
  return mark + argument;
}

std::string unprotect(std::string value) {
  const std::size_t place = value.find(mark);
  return place == std::string::npos ? value : value.erase(place, 1);
}

void add(CLI::App& app, const Flag& flag, const std::string& group) {
  if (!flag.is_argument() && flag.value.empty()) {
    app.add_flag_callback(flag.names, [&flag] { flag.set(""); }, flag.help)->disable_flag_override()->group(group);
    return;
  }
  const CLI::callback_t take = [&flag](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) flag.set(unprotect(value));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{} {}", flag.names.substr(flag.names.find(',') + 1), error.what()));
    }
    return true;
  };
  CLI::Option* option = app.add_option(flag.names, take, flag.help)->type_name(flag.value)->take_all();
  option->required(flag.arity == Arity::required || flag.arity == Arity::one_or_more);
  if (flag.arity == Arity::one_or_more || flag.arity == Arity::any) option->expected(-1);
  if (!flag.is_argument()) option->group(group);
}

[[noreturn]] void reject_flag(const Syntax& syntax, const std::string& typed) {
  std::vector<std::string> flags = {"--help"};
  std::vector<std::string> arguments;
  for (const FlagGroup& group : syntax.groups) {
    for (const Flag& flag : group.flags) {
      (flag.is_argument() ? arguments : flags).push_back(flag.names.substr(flag.names.find(',') + 1));
    }
  }
  const std::vector<std::string> argument = likely_names(typed, arguments);
  const std::string advice = argument.empty() ? did_you_mean(typed, flags) : ": give " + argument[0] + " with no flag";
  throw UsageError(fmt::format("unknown flag '{}'{}", typed, advice));
}

/// A command that was copied from a web page or a document may have them.
bool starts_with_curly_quote(const std::string& argument) {
  return argument.starts_with("\u201C") || argument.starts_with("\u2018");
}

void reject_leftovers(const Syntax& syntax, const std::vector<std::string>& leftovers, bool has_curly_quote) {
  for (const std::string& leftover : leftovers) {
    if (leftover.starts_with('-') && leftover != "--") reject_flag(syntax, leftover.substr(0, leftover.find('=')));
  }
  for (const std::string& leftover : leftovers) {
    if (leftover == "--") continue;
    const char* quotes = has_curly_quote ? "straight quotes, since a shell knows no curly ones" : "quotes";
    throw UsageError(fmt::format("unexpected argument '{:.60}': remove it, or put text with spaces in {}",
                                 unprotect(leftover), quotes));
  }
}

}  // namespace

std::string read_flags(const Syntax& syntax, std::vector<std::string> arguments) {
  CLI::App app(syntax.summary + ".\n", "dunnock " + syntax.command);
  app.allow_extras()->set_help_flag("-h,--help", "Print this help");
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->label("REQUIRED", "");
  std::string footer = "Examples:";
  for (const std::string& example : syntax.examples) {
    footer += fmt::format("\n  dunnock {} {}", syntax.command, example);
  }
  app.footer(footer);
  for (const FlagGroup& group : syntax.groups) {
    for (const Flag& flag : group.flags) add(app, flag, group.title);
  }

  const bool has_curly_quote = std::ranges::any_of(arguments, starts_with_curly_quote);
  // CLI11 takes arguments from the back.
  std::ranges::reverse(arguments);
  std::ranges::transform(arguments, arguments.begin(), protect);
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::ParseError& error) {
    reject_leftovers(syntax, app.remaining(), has_curly_quote);
    throw UsageError(error.what());
  }
  reject_leftovers(syntax, app.remaining(), has_curly_quote);
  return {};
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

std::uint64_t read_count(const std::string& text, std::uint64_t least, std::uint64_t most) {
  const auto count = base::parse_integer<std::uint64_t>(text);
  if (!count || *count < least || *count > most) {
    throw UsageError(fmt::format("expects a whole number from {} to {}, not '{}'", least, most, text));
  }
  return *count;
}

std::optional<double> parse_number(const std::string& text) {
  // Apple's library has no from_chars for floats. The program never sets a locale for numbers.
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0') return std::nullopt;
  return number;
}

}  // namespace dunnock::cli
