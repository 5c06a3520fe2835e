#pragma once

// What is typed after a command of `chat`. No shell has seen it, so these do a shell's work on quotes and `~`.

#include <filesystem>
#include <string_view>

namespace dunnock::cli {

std::string_view trim(std::string_view text);

/// Removes the first word from `text`, with the spaces around what is left, and returns it.
std::string_view take_word(std::string_view& text);

std::filesystem::path typed_path(std::string_view text);

/// A terminal types the path of a file that is dragged onto it, with a backslash before each space or bracket.
std::filesystem::path dropped_path(std::string_view text);

}  // namespace dunnock::cli
