#pragma once

#include <vector>

#include "dunnock/chat.h"

// What a prompt for a reply in channels needs, beyond the edits that every template gets.
namespace dunnock::chat {

/// Edits what Harmony's template would refuse or the model would not know.
void adapt_to_channels(std::vector<Message>& messages, ChatOptions& options);

/// If the message that `prompt` continues has only thinking, appends that in its channel.
void resume_analysis(ChatPrompt& prompt);

/// Where `prompt` leaves the reply.
Channel channel_after(const ChatPrompt& prompt);

}  // namespace dunnock::chat
