#pragma once

#include <span>
#include <string>

#include "chat/call_syntax.h"

namespace dunnock::chat {

/// The JSON Schema of one call of any of `tools`, without its markers.
std::string call_schema(const CallSyntax& syntax, std::span<const Tool> tools);

/// The JSON Schema of a tool's arguments alone.
std::string arguments_schema(const Tool& tool);

}  // namespace dunnock::chat
