#pragma once

#include <string_view>

#include "dunnock/chat.h"
#include "request.h"

// OpenAI's `reasoning_effort` and `verbosity`, for models that were never trained on them.
namespace dunnock::server {

bool is_effort(std::string_view word);

/// A template that reads a variable of that name gets the word. For any other, an effort is a budget for thinking, and
/// a verbosity is a sentence in the system message.
void apply_style(const ChatTemplate& chat_template, Request& request);

}  // namespace dunnock::server
