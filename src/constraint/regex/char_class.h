#pragma once

#include "constraint/regex/char_set.h"
#include "constraint/regex/pattern.h"
#include "constraint/scanner.h"

namespace dunnock::constraint {

/// Reads a part of a pattern that matches one character: a character, an escape, `.` or a class in brackets.
CharSet take_char_class(Scanner& scanner, Reading reading, Budget& budget);

}  // namespace dunnock::constraint
