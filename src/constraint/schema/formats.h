#pragma once

#include <optional>
#include <string_view>

#include "constraint/schema/shape.h"

namespace dunnock::constraint {

/// The strings of a format that JSON Schema defines. Any other name is an annotation, and gives nothing.
std::optional<StringShape> format_shape(RegexPool& pool, std::string_view name);

}  // namespace dunnock::constraint
