#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools/notation.h"
#include "dunnock/chat.h"

// Adapts messages to a template, which would otherwise leave parts of them out and say nothing.
namespace dunnock::chat {

/// Turns `developer` into `system` where the template's `source` lacks it. Throws for any other role that it lacks, and
/// for calls or thinking that are not the assistant's.
void adapt_roles(std::vector<Message>& messages, std::string_view source);

/// For a template that knows no tools: declares them in the system message, with the Hermes notation.
void declare_in_system(std::vector<Message>& messages, std::span<const Tool> tools);
void move_results_to_user(std::vector<Message>& messages);
void move_calls_to_text(std::vector<Message>& messages, const Notation& notation);

using Renderer = std::function<std::string(std::span<const Message>)>;

/// The indices of the messages, other than the assistant's, whose text does not reach the prompt.
std::vector<std::size_t> find_left_out(std::span<const Message> messages, const Renderer& render);

/// Moves each system message at one of the ascending `indices` to the start of the next user's message.
void move_system_to_user(std::vector<Message>& messages, std::span<const std::size_t> indices);

}  // namespace dunnock::chat
