#pragma once

#include <functional>

#include "dunnock/conversation.h"

namespace dunnock::conversation {

/// `ChatTurn::stream`, with `on_end` to see the reply once nothing can fail any more.
ReplyStream reply_stream(ChatTurn turn, Session& session, const DecodeOptions& options, const Progress& progress,
                         std::function<void(Reply&)> on_end);

}  // namespace dunnock::conversation
