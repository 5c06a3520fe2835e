#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/chat.h"

namespace dunnock::chat {

/// Stands in for a text, to find its place in a prompt. No usual filter changes digits.
inline constexpr std::string_view stand_in = "7310958246";

using Renderer = std::function<std::string(std::span<const Message>)>;

/// Edits `messages` so that the template takes them all. Those that it takes as they are stay so.
/// Returns the index of a message, other than the assistant's, whose text it still leaves out.
std::optional<std::size_t> adapt_history(std::vector<Message>& messages, const Renderer& render);

}  // namespace dunnock::chat
