#pragma once

#include <string_view>

#include "constraint/grammar.h"

namespace dunnock::constraint {

/// Adds the rules of a GBNF text to `grammar`, and returns its root.
Symbol add_gbnf(Grammar& grammar, std::string_view text);

}  // namespace dunnock::constraint
