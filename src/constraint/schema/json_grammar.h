#pragma once

#include <cstdint>
#include <string_view>

#include "constraint/grammar.h"

namespace dunnock::constraint {

/// Adds rules for the JSON texts that are valid under `schema`, and returns their root.
Symbol add_json_schema(Grammar& grammar, std::string_view schema, std::uint32_t max_whitespace);

}  // namespace dunnock::constraint
