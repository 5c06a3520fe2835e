#pragma once

#include <string>
#include <string_view>

namespace dunnock::cli {

/// A terminal would obey the control characters in a model's or a file's text. This drops carriage returns, and spells
/// the others, apart from tabs and newlines, as JSON's escapes, so that JSON stays valid.
std::string defused(std::string_view text);

}  // namespace dunnock::cli
