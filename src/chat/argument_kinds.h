#pragma once

#include <string_view>

#include "base/json.h"

namespace dunnock::chat {

/// A set of kinds of JSON value, one bit each.
using Kinds = unsigned;

namespace kinds {
inline constexpr Kinds null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
inline constexpr Kinds number = integer | fraction;
inline constexpr Kinds all = 127;
}  // namespace kinds

Kinds kind_of(const base::Json& value);

/// The kinds that the schema `parameters` may allow for the argument `name`: never too few, but maybe too many.
/// In the XML form, only this tells the number 12 from the string "12".
Kinds argument_kinds(const base::Json& parameters, std::string_view name);

}  // namespace dunnock::chat
