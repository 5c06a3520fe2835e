#pragma once

#include <span>
#include <string>

#include "base/json.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

/// Each throws, with the tool's name, unless the text is a JSON object. Empty text is an empty object.
base::Json parse_arguments(const ToolCall& call);
base::Json parse_parameters(const Tool& tool);

/// Throws if a name is empty or is used twice.
void check_names(std::span<const Tool> tools);

/// Reads `text` as a JSON object. Errors call it `name`.
base::Json parse_object(std::string_view text, std::string name);

}  // namespace dunnock::chat
