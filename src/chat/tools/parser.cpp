#include "chat/tools/parser.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "chat/messages.h"
#include "chat/tools/call_rules.h"
#include "chat/tools/cursor.h"

namespace dunnock::chat {

ToolCallParser::ToolCallParser(const ReplyFormat& format, bool only_valid)
    : format_(format),
      notation_(&notation_of(format.tools)),
      only_valid_(only_valid),
      is_enforced_(format.enforced && !notation_->open.empty()),
      // Beside a constraint, an answer may start just as a call does.
      opener_(format.enforced && !is_enforced_ && !format.calls_or_text ? format.declared : std::span<const Tool>()) {
  if (notation_->open.empty()) phase_ = notation_->read == nullptr ? Phase::only_text : Phase::call;
}

void ToolCallParser::push(std::string_view bytes, ReplyPiece& out) {
  read(bytes, out);
  // Each try starts from the call's start, so a long call streams in larger steps, which keeps the work linear.
  const std::size_t size = text_.held.size();
  if (phase_ == Phase::call && is_enforced_ && size - streamed_size_ > size / 256) stream_call(out);
}

void ToolCallParser::read(std::string_view bytes, ReplyPiece& out) {
  for (const char byte : bytes) {
    if (phase_ == Phase::text) {
      read_text(byte, out);
    } else if (phase_ == Phase::call) {
      read_call(byte, out);
    } else if (phase_ == Phase::after_call) {
      read_after_call(byte, out);
    } else if (phase_ == Phase::only_text) {
      out.text += std::exchange(text_.space, {}) + byte;
    }
  }
}

void ToolCallParser::finish(ReplyPiece& out) {
  while (phase_ == Phase::call) {
    const std::size_t size = text_.held.size();
    try_call(true, out);
    if (is_enforced_ && phase_ == Phase::call && text_.held.size() == size) {
      has_cut_call_ = true;
      enter(Phase::over);
    }
  }
  if (phase_ == Phase::over || (is_enforced_ && phase_ == Phase::after_call)) return;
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
  is_enforced_ |= opener_.push(byte);
  const auto at = [&](std::string_view marker) { return !marker.empty() && held.ends_with(marker); };
  const bool at_marker = (at(notation_->open) || at(notation_->close)) && bytes_read_ <= 16 * held.size();
  const bool at_bracket = (byte == '}' || byte == ']') && bytes_read_ <= 8 * held.size();
  if (at_marker || at_bracket || std::has_single_bit(held.size())) try_call(false, out);
}

void ToolCallParser::try_call(bool is_whole, ReplyPiece& out) {
  bytes_read_ += text_.held.size();
  if (is_enforced_) {
    stream_call(out);
    return;
  }
  Cursor in(text_.held, is_whole, false);
  std::vector<ToolCall> calls;
  std::size_t unread = 0;
  try {
    CallTexts texts;
    notation_->read(in, format_, texts);
    for (const CallText& text : texts) calls.push_back({.name = text.name, .arguments = text.arguments.text()});
    for (ToolCall& call : calls) call.arguments = parse_arguments(call).dump();
    unread = in.rest().size();
  } catch (const NoCall& fault) {
    if (fault.ran_out && !is_whole) return;
    unread = fault.unread;
  } catch (const Error&) {
    calls.clear();
    unread = in.rest().size();
  }
  if (!accepts(calls)) {
    give_up_call(unread, out);
    return;
  }
  if (!format_.parallel_calls) calls.resize(1);
  for (const ToolCall& call : calls) calls_.send_whole(call, out);
  end_call(unread, out);
}

void ToolCallParser::stream_call(ReplyPiece& out) {
  streamed_size_ = text_.held.size();
  Cursor in(text_.held, false, true);
  CallTexts texts;
  bool has_ended = false;
  try {
    notation_->read(in, format_, texts);
    has_ended = true;
  } catch (const NoCall& fault) {
    has_cut_call_ = !fault.ran_out;
  } catch (const Error&) {
    has_cut_call_ = true;
  }
  for (std::size_t i = calls_.count() - calls_before_; i < texts.size(); ++i) {
    const ToolCall call = {.name = texts[i].name, .arguments = texts[i].arguments.text()};
    calls_.send(call.name, call.arguments, out);
    if (!texts[i].is_whole) break;
    // Beside a constraint, it may be the answer's language that has let the call through.
    const bool is_valid =
        has_arguments(call) && (!format_.calls_or_text || is_valid_call(call, format_.declared) != false);
    if (is_valid) calls_.send_whole(call, out);
    if (!is_valid || !format_.parallel_calls) {
      has_cut_call_ = !is_valid;
      enter(Phase::over);
      return;
    }
  }
  if (has_cut_call_) {
    enter(Phase::over);
  } else if (has_ended) {
    end_call(in.rest().size(), out);
  }
}

/// Without a marker, only a declared name makes a call.
bool ToolCallParser::accepts(const std::vector<ToolCall>& calls) const {
  const auto counts = [&](const ToolCall& call) {
    if (only_valid_) return is_valid_call(call, format_.declared).value_or(format_.calls_or_text);
    return !notation_->open.empty() || std::ranges::count(format_.declared, call.name, &Tool::name) > 0;
  };
  const bool has_room = format_.parallel_calls || calls_.count() == 0;
  return !calls.empty() && has_room && std::all_of(calls.begin(), calls.end(), counts);
}

void ToolCallParser::end_call(std::size_t unread, ReplyPiece& out) {
  text_.space.clear();
  text_.follows_marker = true;
  calls_before_ = calls_.count();
  const std::string held = enter(Phase::after_call);
  read(std::string_view(held).substr(held.size() - unread), out);
}

/// What was held is text, but may end with the start of the next call. Only that end is read again, which keeps the
/// work linear.
void ToolCallParser::give_up_call(std::size_t unread, ReplyPiece& out) {
  const std::string_view open = notation_->open;
  const std::string held = enter(open.empty() ? Phase::only_text : Phase::text);
  const std::size_t again = open.empty() ? 0 : std::min(held.size(), unread + open.size());
  text_.release(std::string(open) + held.substr(0, held.size() - again), out.text);
  read(std::string_view(held).substr(held.size() - again), out);
}

void ToolCallParser::read_after_call(char byte, ReplyPiece& out) {
  if (notation_->open.empty() && byte == ';') return;
  if (!text_.keeps_to(notation_->close, byte)) {
    read(enter(notation_->open.empty() ? Phase::call : Phase::text), out);
  } else if (!text_.held.empty() && text_.held == notation_->close) {
    text_.space.clear();
    enter(Phase::text);
  }
}

std::string ToolCallParser::enter(Phase phase) {
  phase_ = phase;
  bytes_read_ = 0;
  streamed_size_ = 0;
  return std::exchange(text_.held, {});
}

}  // namespace dunnock::chat
