#pragma once

#include <string>
#include <string_view>

namespace dunnock::server {

/// GitHub's Markdown as a tree in JSON, from which the page builds its elements. A node is a string of text, or
/// `[KIND, {DETAILS}, CHILDREN...]`. HTML in the text stays text. Throws an HttpError for a text past the limits.
std::string markdown_tree(std::string_view text);

}  // namespace dunnock::server
