#pragma once

#include "constraint/schema/shape.h"

// Sets of numbers, as regular languages of their spellings.

namespace dunnock::constraint {

/// Integers are written without point or exponent, since draft 4 takes 1.0 for no integer.
bool wants_integer(const NumberShape& shape);

/// Among numerals without an exponent, those of the multiples of `step`.
Regex multiples(RegexPool& pool, const Decimal& step);

/// The usual spellings of one number.
Regex spellings_of(RegexPool& pool, const Decimal& value, bool as_integer);

/// The JSON numerals within a shape's bounds and multiples. They stay within the bounds when read as doubles.
/// Those of a tidy shape are finitely many.
Regex numerals_of(RegexPool& pool, const NumberShape& shape);

}  // namespace dunnock::constraint
