#pragma once

#include <string_view>

#include "constraint/regex/regex.h"

namespace dunnock::constraint {

/// Engines disagree on a few details: in Python, `\w`, `\d` and `\s` take in more of Unicode, `.` matches a carriage
/// return, and `$` matches before a last newline.
enum class Reading {
  ecmascript,
  narrow,  ///< Only texts that match in both ECMAScript and Python.
  wide,    ///< At least the texts that match in either.
};

/// The texts that match `pattern` from start to end. The result may need trimming.
Regex whole_match(RegexPool& pool, std::string_view pattern);

/// The texts in which `pattern` matches somewhere. The result may need trimming.
Regex partial_match(RegexPool& pool, std::string_view pattern, Reading reading);

}  // namespace dunnock::constraint
