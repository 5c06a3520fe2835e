#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/markers.h"
#include "chat/tools/parser.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

/// Sorts the messages of a reply in channels into thinking, text and calls. Each method appends what is now certain to
/// `out`, whose calls have no ids.
class ChannelReader {
 public:
  explicit ChannelReader(const ReplyFormat& format);

  /// Ordinary text, even if it spells a marker.
  void push_text(std::string_view text, ReplyPiece& out);
  void push_marker(std::string_view marker, ReplyPiece& out);
  /// For a reply whose tokens are unknown: text in which the spelling of a marker is that marker.
  void push_spelled(std::string_view text, ReplyPiece& out);
  void finish(ReplyPiece& out);

  /// Whether an enforced call has opened and never ended.
  bool has_cut_call() const;

 private:
  enum class Phase : std::uint8_t { header, thinking, text, call };

  void begin_message(ReplyPiece& out);

  bool is_enforced_;
  Phase phase_;
  std::string header_;  ///< With its markers.
  std::string held_;    ///< The start of a marker's spelling.
  HeldText thinking_ = {.follows_marker = true};
  ToolCallParser calls_;
  bool has_marker_ = false;
  bool has_text_ = false;
  bool needs_break_ = false;  ///< Whether an earlier message has text, and this one has none yet.
};

}  // namespace dunnock::chat
