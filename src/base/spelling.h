#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/ascii.h"

// For errors that say which name was meant.
namespace dunnock::base {

/// Whether `edits` insertions, deletions, replacements or swaps turn one name into the other.
inline bool is_near(std::string_view a, std::string_view b, std::size_t edits) {
  while (!a.empty() && !b.empty() && a[0] == b[0]) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  if (a.empty() || b.empty()) return a.size() + b.size() <= edits;
  if (edits == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return is_near(a.substr(1), b, edits - 1) || is_near(a, b.substr(1), edits - 1) ||
         is_near(a.substr(1), b.substr(1), edits - 1) || (swapped && is_near(a.substr(2), b.substr(2), edits - 1));
}

/// A name in lower case, without the marks between its words.
inline std::string bare_letters(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char letter) { return std::string_view("-_./").find(letter) != std::string_view::npos; });
  return letters;
}

/// Whether `typed` is a part of `name`, or that with a slip. Both are `bare_letters`.
inline bool resembles(std::string_view typed, std::string_view name) {
  if (typed.size() < 3) return typed == name;
  return name.find(typed) != std::string_view::npos || is_near(typed, name, typed.size() < 8 ? 1 : 2);
}

}  // namespace dunnock::base
