#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "constraint/schema/shape.h"

// Numbers and strings: which listed values a shape admits, and how its values are written.

namespace dunnock::constraint {

/// The most significant digits that a `multipleOf` may have, counting the zeros that end an integer.
inline constexpr int max_modulus_digits = 9;

bool admits(RegexPool& pool, const NumberShape& shape, const Decimal& value);
/// With `surely`, every validator agrees. Without, some validator may.
bool admits(RegexPool& pool, const StringShape& shape, std::string_view value, bool surely = true);

/// The listed values that a shape admits, each as `spell` writes it.
template <class Listing, class Spell>
Regex any_listed(RegexPool& pool, const Listing& shape, const Spell& spell) {
  std::vector<Regex> spellings;
  for (const auto& value : *shape.values) {
    if (admits(pool, shape, value)) spellings.push_back(spell(value));
  }
  return pool.any_of(std::move(spellings));
}

/// The strings of a shape as one language, lengths included.
Language language_of(RegexPool& pool, const StringShape& shape);

/// A known string as JSON: as UTF-8 with only the escapes that it needs, or else with all that is not ASCII escaped.
std::vector<std::string> quoted_spellings(std::string_view text);
Regex quoted_literal(RegexPool& pool, std::string_view text);

/// The JSON of all the values of a shape that is neither array nor object.
Regex scalar_lexeme(RegexPool& pool, const Shape& shape);

}  // namespace dunnock::constraint
