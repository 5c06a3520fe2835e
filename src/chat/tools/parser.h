#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "chat/markers.h"
#include "chat/tools/notation.h"

namespace dunnock::chat {

/// Takes the tool calls out of an answer, byte by byte, with the whitespace before them.
class ToolCallParser {
 public:
  explicit ToolCallParser(const ReplyFormat& format);

  /// Appends what is now certain to the text and the calls of `out`. The calls have no ids.
  void push(std::string_view bytes, ReplyPiece& out);
  void finish(ReplyPiece& out);

 private:
  enum class Phase : std::uint8_t {
    text,        ///< What is held is a start of the opening marker.
    call,        ///< What is held is all that has followed the marker.
    after_call,  ///< What is held is a start of the closing marker.
    only_text,
  };

  void read_text(char byte, ReplyPiece& out);
  void read_call(char byte, ReplyPiece& out);
  void read_after_call(char byte, ReplyPiece& out);
  void try_call(bool is_whole, ReplyPiece& out);
  bool accepts(const std::vector<ToolCall>& calls) const;
  void give_up_call(std::size_t unread, ReplyPiece& out);
  /// Returns what was held.
  std::string enter(Phase phase);

  ReplyFormat format_;
  const Notation* notation_;
  Phase phase_ = Phase::text;
  HeldText text_;
  std::size_t bytes_read_ = 0;  ///< By all tries to read the call so far.
};

}  // namespace dunnock::chat
