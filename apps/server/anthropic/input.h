#pragma once

#include <string_view>
#include <vector>

#include "dunnock/chat.h"
#include "fields.h"

namespace dunnock::server::anthropic {

/// Reads `system` and `messages`, with the edits of `context_management`.
std::vector<Message> read_conversation(Fields& fields);

/// Reads `tools` and `tool_choice` into the options. Returns whether a reply may have several calls.
bool read_tools(Fields& fields);

/// Clients send back only thinking that has a signature. Where it is not to be shown, its text follows this.
inline constexpr std::string_view signature_start = "dunnock:";

}  // namespace dunnock::server::anthropic
