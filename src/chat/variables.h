#pragma once

#include <map>
#include <span>
#include <string>

#include "chat/jinja/value.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

/// What a template sees, as transformers passes it. All text is plain but the special tokens and the assistant's own.
jinja::Dict template_variables(const std::map<std::string, std::string>& special_tokens,
                               std::span<const Message> messages, const ChatOptions& options, bool open_reply);

/// `{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}`
jinja::Value declaration_of(const Tool& tool);

}  // namespace dunnock::chat
