#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "dunnock/chat.h"

namespace dunnock::chat {

/// Turns calls that grow into deltas and whole calls, none of which has an id.
class CallStream {
 public:
  /// Adds to `out` what is new in the current call. `arguments` begins with what it was before.
  void send(std::string_view name, std::string_view arguments, ReplyPiece& out) {
    if (!is_open_) out.call_deltas.push_back({.index = count_, .name = std::string(name)});
    is_open_ = true;
    if (arguments.size() <= sent_) return;
    if (out.call_deltas.empty() || out.call_deltas.back().index != count_) out.call_deltas.push_back({.index = count_});
    out.call_deltas.back().arguments += arguments.substr(sent_);
    sent_ = arguments.size();
  }

  /// Ends the current call.
  void send_whole(const ToolCall& call, ReplyPiece& out) {
    send(call.name, call.arguments, out);
    out.tool_calls.push_back(call);
    ++count_;
    sent_ = 0;
    is_open_ = false;
  }

  /// Of whole calls.
  std::size_t count() const { return count_; }

 private:
  std::size_t count_ = 0;
  std::size_t sent_ = 0;
  bool is_open_ = false;
};

}  // namespace dunnock::chat
