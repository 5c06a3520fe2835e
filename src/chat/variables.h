#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "chat/jinja/value.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

/// Whether a tag in the assistant's text, such as `</think>` or `[ARGS]`, counts as a marker.
using MarkerTest = std::function<bool(std::string_view tag)>;

/// The assistant's text: plain, except for the tags that `is_marker` accepts.
jinja::Text text_with_markers(std::string_view bytes, const MarkerTest& is_marker);

/// What a template sees, as transformers passes it. All text is plain but the special tokens and the assistant's
/// markers. A message's content is a list of parts if it has media, or with `always_parts`.
jinja::Dict template_variables(const std::map<std::string, std::string>& special_tokens,
                               std::span<const Message> messages, const ChatOptions& options, bool open_reply,
                               const MarkerTest& is_marker = {}, bool always_parts = false);

/// `{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}`
jinja::Value declaration_of(const Tool& tool);

}  // namespace dunnock::chat
