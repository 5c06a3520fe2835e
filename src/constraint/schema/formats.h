#pragma once

#include <optional>
#include <string_view>

#include "constraint/schema/shape.h"

namespace dunnock::constraint {

/// The strings of a format that JSON Schema defines. Any other name gives nothing.
std::optional<StringShape> format_shape(RegexPool& pool, std::string_view name);

/// The same for the names that OpenAPI, Pydantic and people use besides. Most validators let any string pass for them.
std::optional<StringShape> customary_format_shape(RegexPool& pool, std::string_view name);

/// What a format such as int32 or uint8 says of a number.
NumberShape::Storage storage_of(std::string_view format);

}  // namespace dunnock::constraint
