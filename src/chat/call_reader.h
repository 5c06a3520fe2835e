#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "chat/call_syntax.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

struct CallsRead {
  std::vector<ToolCall> calls = {};
  std::size_t length = 0;  ///< The bytes that they took.
  bool may_go_on = false;  ///< Without calls: whether more text could still make some.
};

/// The calls in the notation `json`. Empty unless all of `text` is well formed.
std::vector<ToolCall> read_json_calls(std::string_view text, bool exact);

/// Reads the calls at the start of `text`, which follows an opening marker, in any notation but `json`.
/// With `is_whole`, no more text will come.
CallsRead read_calls_in(Notation notation, std::string_view text, std::span<const Tool> tools, bool is_whole);

}  // namespace dunnock::chat
