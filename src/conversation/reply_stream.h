#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <vector>

#include "dunnock/conversation.h"

namespace dunnock::conversation {

/// Parses the pieces of all candidates of a turn, and puts the reply together.
class ReplyBuilder {
 public:
  /// `options` are the caller's own, and have been validated.
  ReplyBuilder(const ChatTurn& turn, const DecodeOptions& options);

  ReplyPiece push(const Piece& piece);
  Reply finish(Generation generation, std::size_t reused_tokens) const;

 private:
  std::vector<ReplyParser> parsers_;
  /// As each candidate's parser gives it: a stop string that cuts a call short does not count as a stop.
  std::map<std::size_t, FinishReason> reasons_;
};

/// `ChatTurn::stream`, with `on_end` to see the reply once nothing can fail any more.
ReplyStream reply_stream(const ChatTurn& turn, Session& session, const DecodeOptions& options, const Progress& progress,
                         std::function<void(Reply&)> on_end);

}  // namespace dunnock::conversation
