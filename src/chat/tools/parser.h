#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "chat/markers.h"
#include "chat/tools/call_stream.h"
#include "chat/tools/name_opener.h"
#include "chat/tools/notation.h"

namespace dunnock::chat {

/// Takes the tool calls out of an answer, byte by byte, with the whitespace before them.
///
/// A call that is enforced is sure to be one, and streams from its name on. Any other is held until it is whole.
class ToolCallParser {
 public:
  /// With `only_valid`, a call that is not enforced counts only if it fits the schema of a declared tool.
  ToolCallParser(const ReplyFormat& format, bool only_valid);

  /// Appends what is now certain to the text, the calls and the deltas of `out`. The calls have no ids.
  void push(std::string_view bytes, ReplyPiece& out);
  void finish(ReplyPiece& out);

  /// Whether an enforced call has opened and never ended.
  bool has_cut_call() const { return has_cut_call_; }

 private:
  enum class Phase : std::uint8_t {
    text,        ///< What is held is a start of the opening marker.
    call,        ///< What is held is all that has followed the marker.
    after_call,  ///< What is held is a start of the closing marker.
    only_text,
    over,  ///< The rest of the token in which the reply had to end.
  };

  void read(std::string_view bytes, ReplyPiece& out);
  void read_text(char byte, ReplyPiece& out);
  void read_call(char byte, ReplyPiece& out);
  void read_after_call(char byte, ReplyPiece& out);
  void try_call(bool is_whole, ReplyPiece& out);
  void stream_call(ReplyPiece& out);
  bool accepts(const std::vector<ToolCall>& calls) const;
  void end_call(std::size_t unread, ReplyPiece& out);
  void give_up_call(std::size_t unread, ReplyPiece& out);
  /// Returns what was held.
  std::string enter(Phase phase);

  ReplyFormat format_;
  const Notation* notation_;
  bool only_valid_;
  bool is_enforced_;  ///< Of the calls from here on.
  NameOpener opener_;
  Phase phase_ = Phase::text;
  HeldText text_;
  CallStream calls_;
  std::size_t bytes_read_ = 0;     ///< By all tries to read the call so far.
  std::size_t streamed_size_ = 0;  ///< Of what was held, when it last streamed.
  std::size_t calls_before_ = 0;   ///< Those before what is held.
  bool has_cut_call_ = false;
};

}  // namespace dunnock::chat
