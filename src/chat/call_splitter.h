#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "chat/call_syntax.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

/// Takes the tool calls out of an answer, byte by byte, with the whitespace before them.
class CallSplitter {
 public:
  explicit CallSplitter(const ReplyFormat& format);

  /// Appends what is now certain to the text and the calls of `out`. The calls have no ids.
  void push(std::string_view bytes, ReplyPiece& out);
  void finish(ReplyPiece& out);

 private:
  enum class Phase : std::uint8_t {
    text,        ///< `held_` is a start of the opening marker.
    call,        ///< `held_` is all that has followed the marker.
    after_call,  ///< `held_` is a start of the closing marker.
    only_text,
  };

  void push(char byte, ReplyPiece& out);
  void read_text(char byte, ReplyPiece& out);
  void read_json_call(char byte, ReplyPiece& out);
  void read_other_call(char byte, ReplyPiece& out);
  void try_other_call(bool is_whole, ReplyPiece& out);
  void read_after_call(char byte, ReplyPiece& out);
  bool take_calls(const std::vector<ToolCall>& calls, ReplyPiece& out);
  void give_up_call(ReplyPiece& out);
  void release(std::string_view bytes, ReplyPiece& out);
  void enter(Phase phase);

  CallSyntax syntax_;
  std::vector<Tool> declared_;
  bool calls_or_text_;
  Phase phase_ = Phase::text;
  std::string space_;  ///< Whitespace before `held_`, which a call would remove.
  std::string held_;
  bool has_text_ = false;
  bool ends_with_call_ = false;
  std::size_t bytes_read_ = 0;  ///< By all tries to read the call so far.

  // Where the call's JSON stands.
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace dunnock::chat
