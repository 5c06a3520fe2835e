#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools/notation.h"
#include "dunnock/chat.h"
#include "dunnock/constraint.h"

namespace dunnock::chat {

/// The most whitespace that the grammar allows beside a marker, as a text of that length.
inline constexpr std::string_view widest_gap = "  ";

/// The compiled calls of some tools.
struct CallRules {
  /// The text from after the first opening marker to the end of the last call. Each call fits its tool's schema.
  std::shared_ptr<const Constraint> grammar = {};
  std::vector<Tool> tools = {};            ///< With their schemas as they are enforced.
  std::vector<std::string> left_out = {};  ///< A line for each part of a schema that is not.
};

/// Without `several`, a list has one call. Throws, with the tool's name, where no call of it can be written, and for
/// what cannot be enforced of a strict tool.
CallRules compile_calls(const Notation& notation, std::span<const Tool> tools, bool several);

/// Whether `call` is of one of `tools`, and valid under its schema. Nothing if that is too hard to tell.
std::optional<bool> is_valid_call(const ToolCall& call, std::span<const Tool> tools);

}  // namespace dunnock::chat
