#pragma once

#include <cstddef>

namespace dunnock::backends {

constexpr std::size_t page_tokens = 64;

/// One head's part of a page holds its keys, and then as many values.
constexpr std::size_t head_page_values(std::size_t padded_width) { return 2 * page_tokens * padded_width; }

}  // namespace dunnock::backends
