#pragma once

#include <span>
#include <string>
#include <vector>

#include "chat/call_syntax.h"

// Tools, calls and results as text, for a template that would leave them out.
namespace dunnock::chat {

/// `calls` as the model would write them.
std::string write_calls(const CallSyntax& syntax, std::span<const ToolCall> calls);

/// `messages` with the tools declared in the system message, and their results as a user's messages.
std::vector<Message> declare_in_text(std::span<const Message> messages, std::span<const Tool> tools);

}  // namespace dunnock::chat
