#pragma once

// Each function gives the Setter that reads a flag's value into `field`, which may be a std::optional.

#include <array>
#include <cfloat>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "dunnock/option_table.h"
#include "syntax.h"

namespace dunnock::cli {

inline constexpr std::uint64_t largest_count = std::numeric_limits<std::int32_t>::max();

inline Setter turn_on(bool& field) {
  return [&field](const std::string&) { field = true; };
}

template <class Field>
Setter text(Field& field) {
  return [&field](const std::string& value) { field = value; };
}

inline Setter texts(std::vector<std::string>& field) {
  return [&field](const std::string& value) { field.push_back(value); };
}

template <class Field>
Setter count(Field& field, std::uint64_t least = 0, std::uint64_t most = largest_count) {
  return [&field, least, most](const std::string& value) { field = read_count(value, least, most); };
}

inline Setter positive_number(float& field) {
  return [&field](const std::string& value) {
    const double number = parse_number(value).value_or(0);
    const bool fits = number >= FLT_MIN && number <= FLT_MAX;
    if (!fits) throw UsageError("expects a number above 0, not '" + value + "'");
    field = static_cast<float>(number);
  };
}

/// A flag that takes one of some words, in any letter case.
template <class Field, std::size_t Count>
Flag one_of(std::string names, Field& field, const OptionWord<Field> (&words)[Count], std::string help) {
  std::string listed;
  for (const auto& one : words) listed.append(listed.empty() ? "" : "|").append(one.word);
  const Setter set = [&field, words = std::to_array(words), listed](const std::string& value) {
    for (const auto& [word, meaning] : words) {
      if (base::lower_case(value) == word) {
        field = meaning;
        return;
      }
    }
    throw UsageError("expects " + listed + ", not '" + value + "'");
  };
  return {std::move(names), listed, set, std::move(help)};
}

}  // namespace dunnock::cli
