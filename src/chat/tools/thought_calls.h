#pragma once

#include <string>
#include <string_view>

#include "chat/tools/parser.h"

namespace dunnock::chat {

/// Finds the valid calls in a model's thinking. They count only if the reply ends there, so the thinking is held back
/// from the first of them on.
class ThoughtCalls {
 public:
  explicit ThoughtCalls(const ReplyFormat& format);

  /// Appends what is sure to be thinking to that of `out`.
  void push(std::string_view thinking, ReplyPiece& out);

  /// With `as_calls` the calls go to `out`, and otherwise their text does. Nothing may follow.
  void finish(bool as_calls, ReplyPiece& out);

 private:
  ToolCallParser parser_;
  std::string held_;
  ReplyPiece parsed_;  ///< What the parser has made of `held_`.
};

}  // namespace dunnock::chat
