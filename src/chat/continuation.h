#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "chat/jinja/text.h"
#include "chat/variables.h"
#include "dunnock/chat.h"

// Where a prompt ends, and how the reply goes on from there.
namespace dunnock::chat {

ChatPrompt prompt_of(const jinja::Text& text);

/// Whether the reply goes on with the last message. Throws if it is `asked` to and cannot.
bool continues_last(std::span<const Message> messages, std::optional<bool> asked, bool open_reply);

using HistoryRenderer = std::function<jinja::Text(std::vector<Message> messages, bool open_reply)>;

/// The prompt that ends where the last message does, with nothing trimmed from that end and no marker after it.
ChatPrompt continued_prompt(std::span<const Message> messages, const ThinkingFormat& thinking,
                            const HistoryRenderer& render, const MarkerTest& is_marker);

/// What is left to a reply of the model's `format` of thinking.
ThinkingFormat thinking_after(const ChatPrompt& prompt, ThinkingFormat format);

}  // namespace dunnock::chat
