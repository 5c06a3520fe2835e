#pragma once

#include <fmt/core.h>

#include "dunnock/error.h"

namespace dunnock {

[[noreturn]] void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments);

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... arguments) {
  throw_formatted(kind, format, fmt::make_format_args(arguments...));
}

}  // namespace dunnock
