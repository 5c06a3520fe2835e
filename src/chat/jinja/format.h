#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "chat/jinja/value.h"

/// Python's format strings, and its reading of numbers.
namespace dunnock::chat::jinja {

/// `pattern % values`.
Text percent_format(const Text& pattern, const Value& values);

/// `pattern.format(arguments)`.
Text brace_format(const Text& pattern, const Arguments& arguments);

/// `int(text, base)`. With base 0, a prefix such as `0x` decides.
std::optional<std::int64_t> parse_integer(std::string_view text, int base);

/// `float(text)`.
std::optional<double> parse_real(std::string_view text);

/// `int(number)`.
std::int64_t truncate_number(const Value& number);

}  // namespace dunnock::chat::jinja
