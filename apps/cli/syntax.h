#pragma once

// A command's syntax as plain data, and readers for the values of flags.

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace dunnock::cli {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Takes the value of one use of a flag. It throws a UsageError that reads on from the flag's name: "expects ...".
using Setter = std::function<void(const std::string& value)>;

enum class Arity { optional, required, one_or_more, any };

struct Flag {
  std::string names = {};  ///< "-n,--candidates", or "MODEL" for an argument.
  /// What the help calls the value; empty for a switch. Completion reads it too: FILE, MODEL, or words as in "on|off".
  std::string value = {};
  Setter set = {};
  std::string help = {};
  Arity arity = Arity::optional;
  bool takes_path = true;  ///< False for a MODEL that can only be a download.

  bool is_argument() const { return !names.starts_with('-'); }
};

struct FlagGroup {
  std::string title = {};
  std::vector<Flag> flags = {};
};

struct Syntax {
  std::string command = {};
  std::string summary = {};
  std::vector<FlagGroup> groups = {};
  std::vector<std::string> examples = {};  ///< What follows the command's name.
};

/// Calls the setters of the flags in `arguments`. Returns the help if that was asked for, and otherwise nothing.
std::string read_flags(const Syntax& syntax, std::vector<std::string> arguments);

/// There is always one part more than there are separators.
std::vector<std::string> split(const std::string& text, char separator);

/// Decimal digits, and no more: no sign, and no octal.
std::uint64_t read_count(const std::string& text, std::uint64_t least, std::uint64_t most);

/// Nothing unless all of `text` is a number, which may be infinite or NaN.
std::optional<double> parse_number(const std::string& text);

}  // namespace dunnock::cli
