#pragma once

#include <span>
#include <string>
#include <string_view>

#include "dunnock/chat.h"

namespace dunnock::chat {

/// How one family of models writes tool calls: JSON, maybe between markers.
struct CallSyntax {
  std::string_view open = {};  ///< If empty, calls come only at the start of the answer.
  std::string_view close = {};
  std::string_view padding = {};  ///< Between the markers and the JSON.
  std::string_view arguments_key = "arguments";
  bool list = false;  ///< Whether the calls of a reply share one JSON array.
};

CallSyntax syntax_of(ToolFormat format);

/// The form that a template's source teaches or writes, or `none` if it is not one of ours.
ToolFormat find_tool_format(std::string_view source);

/// `calls` as the model would write them.
std::string write_calls(const CallSyntax& syntax, std::span<const ToolCall> calls);

/// The JSON Schema of one call of any of `tools`, without its markers.
std::string call_schema(const CallSyntax& syntax, std::span<const Tool> tools);

/// The JSON Schema of a tool's arguments alone.
std::string arguments_schema(const Tool& tool);

// For a template that knows no tools.

/// `messages` with the tools declared in the system message, and their results as a user's messages.
std::vector<Message> declare_in_text(std::span<const Message> messages, std::span<const Tool> tools);

}  // namespace dunnock::chat
