#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "base/json_writer.h"
#include "dunnock/chat.h"
#include "dunnock/model.h"
#include "envelope.h"

namespace dunnock::server {

/// One choice of `/v1/chat/completions`. It hands the envelope deltas as they come, or the message at the end.
class ChatChoice {
 public:
  struct Settings {
    const Model& model;
    Envelope& envelope;
    bool with_logprobs;
    std::size_t most_calls;  ///< Any more are left out.
  };

  ChatChoice(const Settings& settings, std::size_t index, ReplyParser parser)
      : settings_(settings), index_(index), parser_(std::move(parser)) {}

  void add(const Piece& piece);

 private:
  void note_logprobs(const Piece& piece);
  void send_delta(const ReplyPiece& piece);
  void send_message(FinishReason reason);
  void write_calls(base::JsonWriter& out, const std::vector<ToolCall>& calls);

  /// Sends `body` under `key`, with the log-probabilities noted since the last time.
  void send(std::string_view key, std::string_view body, std::optional<FinishReason> reason = {});

  const Settings& settings_;
  std::size_t index_;
  ReplyParser parser_;
  std::vector<std::string> logprobs_;  ///< As JSON.
  std::size_t calls_ = 0;
  bool begun_ = false;
};

}  // namespace dunnock::server
