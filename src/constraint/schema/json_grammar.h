#pragma once

#include <string_view>

#include "constraint/grammar.h"
#include "dunnock/constraints.h"

namespace dunnock::constraint {

/// Adds rules for the JSON texts that are valid under `schema`, and returns their root.
Symbol add_json_schema(Grammar& grammar, std::string_view schema, const JsonSchemaOptions& options);

}  // namespace dunnock::constraint
