#include "chat/tools/parser.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "chat/tools/cursor.h"

namespace dunnock::chat {

ToolCallParser::ToolCallParser(const ReplyFormat& format) : format_(format), notation_(&notation_of(format.tools)) {
  if (notation_->open.empty()) phase_ = notation_->read == nullptr ? Phase::only_text : Phase::call;
}

void ToolCallParser::push(std::string_view bytes, ReplyPiece& out) {
  for (const char byte : bytes) {
    if (phase_ == Phase::text) {
      read_text(byte, out);
    } else if (phase_ == Phase::call) {
      read_call(byte, out);
    } else if (phase_ == Phase::after_call) {
      read_after_call(byte, out);
    } else {
      out.text += std::exchange(text_.space, {}) + byte;
    }
  }
}

void ToolCallParser::finish(ReplyPiece& out) {
  while (phase_ == Phase::call) try_call(true, out);
  text_.release(enter(Phase::only_text), out.text);
  if (!text_.follows_marker) out.text += text_.space;
  text_.space.clear();
}

void ToolCallParser::read_text(char byte, ReplyPiece& out) {
  const bool opens = text_.seek(notation_->open, byte, out.text);
  if (format_.calls_or_text && text_.has_text) {
    text_.release(enter(Phase::only_text), out.text);
  } else if (opens) {
    enter(Phase::call);
  }
}

/// A call is read from its start: where it may end, and whenever it has doubled, so that prose is not held for long.
/// In a call that is full of brackets or markers, most are passed over, which keeps the work linear.
void ToolCallParser::read_call(char byte, ReplyPiece& out) {
  const std::string& held = text_.held += byte;
  const auto at = [&](std::string_view marker) { return !marker.empty() && held.ends_with(marker); };
  const bool at_marker = (at(notation_->open) || at(notation_->close)) && bytes_read_ <= 16 * held.size();
  const bool at_bracket = (byte == '}' || byte == ']') && bytes_read_ <= 8 * held.size();
  if (at_marker || at_bracket || std::has_single_bit(held.size())) try_call(false, out);
}

void ToolCallParser::try_call(bool is_whole, ReplyPiece& out) {
  bytes_read_ += text_.held.size();
  Cursor in(text_.held, is_whole);
  std::vector<ToolCall> calls;
  std::size_t unread = 0;
  try {
    calls = notation_->read(in, format_);
    unread = in.rest().size();
  } catch (const NoCall& fault) {
    if (fault.ran_out && !is_whole) return;
    unread = fault.unread;
  } catch (const Error&) {
    unread = in.rest().size();
  }
  if (!accepts(calls)) {
    give_up_call(unread, out);
    return;
  }
  out.tool_calls.insert(out.tool_calls.end(), calls.begin(), calls.end());
  text_.space.clear();
  text_.follows_marker = true;
  const std::string held = enter(Phase::after_call);
  push(std::string_view(held).substr(held.size() - unread), out);
}

/// Without a marker, only a declared name makes a call.
bool ToolCallParser::accepts(const std::vector<ToolCall>& calls) const {
  const auto is_declared = [&](const ToolCall& call) {
    return std::ranges::count(format_.declared, call.name, &Tool::name) > 0;
  };
  return !calls.empty() && (!notation_->open.empty() || std::all_of(calls.begin(), calls.end(), is_declared));
}

/// What was held is text, but may end with the start of the next call. Only that end is read again, which keeps the
/// work linear.
void ToolCallParser::give_up_call(std::size_t unread, ReplyPiece& out) {
  const std::string_view open = notation_->open;
  const std::string held = enter(open.empty() ? Phase::only_text : Phase::text);
  const std::size_t again = open.empty() ? 0 : std::min(held.size(), unread + open.size());
  text_.release(std::string(open) + held.substr(0, held.size() - again), out.text);
  push(std::string_view(held).substr(held.size() - again), out);
}

void ToolCallParser::read_after_call(char byte, ReplyPiece& out) {
  if (notation_->open.empty() && byte == ';') return;
  if (!text_.keeps_to(notation_->close, byte)) {
    push(enter(notation_->open.empty() ? Phase::call : Phase::text), out);
  } else if (!text_.held.empty() && text_.held == notation_->close) {
    text_.space.clear();
    enter(Phase::text);
  }
}

std::string ToolCallParser::enter(Phase phase) {
  phase_ = phase;
  bytes_read_ = 0;
  return std::exchange(text_.held, {});
}

}  // namespace dunnock::chat
