#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "chat/tools/notation.h"
#include "dunnock/chat.h"

// The edits by which messages are adapted to a template. None loses any text.
namespace dunnock::chat {

/// Whether its content is more than whitespace.
bool has_text(const Message& message);

/// Turns `developer` into `system` where the template's `source` lacks it. Throws for any other role that it lacks, and
/// for calls or thinking that are not the assistant's.
void adapt_roles(std::vector<Message>& messages, std::string_view source);

/// For a template that knows no tools: declares them in the system message, with the Hermes notation.
void declare_in_system(std::vector<Message>& messages, std::span<const Tool> tools);
void move_results_to_user(std::vector<Message>& messages);
void move_calls_to_text(std::vector<Message>& messages, const Notation& notation);

/// Makes an object of the arguments that are none, such as those that a limit has cut. It holds their text.
void wrap_broken_arguments(std::vector<Message>& messages);

/// Gives each call and result an id of nine letters and digits. A result with none answers the oldest call that waits.
void shorten_ids(std::vector<Message>& messages);

/// Gives each result that has no name that of its tool.
void name_results(std::vector<Message>& messages);

/// Gives each call a message of its own, which its result follows.
void separate_calls(std::vector<Message>& messages);

/// Gives the text beside calls a message of its own.
void separate_text_from_calls(std::vector<Message>& messages);

void merge_leading_system(std::vector<Message>& messages);

/// Moves each system message at one of the ascending `indices` to the start of the next user's message. If there is
/// none, it becomes one.
void move_system_to_user(std::vector<Message>& messages, std::span<const std::size_t> indices);

/// Turns each result at one of the `indices` into a user's message.
void move_results_to_user(std::vector<Message>& messages, std::span<const std::size_t> indices);

/// Puts an empty message of the user after the system messages, unless one is there.
void start_with_user(std::vector<Message>& messages);

/// Makes the user and the assistant take turns, by merging neighbours, or else by adding a blank message. Calls and
/// their results do not count as turns.
void alternate_roles(std::vector<Message>& messages);

/// Puts a space into each message of the assistant that has nothing.
void fill_empty_replies(std::vector<Message>& messages);

inline bool is_system(const Message& message) { return message.role == "system" || message.role == "developer"; }

}  // namespace dunnock::chat
