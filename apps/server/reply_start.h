#pragma once

#include <cstddef>

#include "dunnock/results.h"
#include "request.h"

namespace dunnock::server {

/// Makes a reply go on as if the model had generated `request.reply_start`. Those tokens join the prompt, so they come
/// from the cache or at the speed of prefill. Only the ones that leave a character unfinished are generated again.
class ReplyStart {
 public:
  /// Changes the request's one prompt and its options, which must have their final constraint. Throws if the model
  /// could not have generated the tokens.
  ReplyStart(const ServedModel& served, Request& request);

  /// The part that joined the prompt, as the first piece of the reply.
  const Piece& piece() const { return piece_; }

  /// Takes the start's tokens out of a piece, so that it lists only new ones. Its text stays. Takes each piece in turn.
  void hide_tokens(Piece& piece);

 private:
  Piece piece_;
  std::size_t to_hide_ = 0;
};

}  // namespace dunnock::server
