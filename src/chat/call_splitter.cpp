#include "chat/call_splitter.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "chat/call_reader.h"
#include "chat/markers.h"

namespace dunnock::chat {
namespace {

bool may_stand_outside_string(char byte) {
  return std::string_view("{}[]\",:+-.0123456789Eaeflnrstu").find(byte) != std::string_view::npos || is_space(byte);
}

}  // namespace

CallSplitter::CallSplitter(const ReplyFormat& format)
    : syntax_(syntax_of(format.tools)), declared_(format.declared), calls_or_text_(format.calls_or_text) {
  if (syntax_.open.empty()) phase_ = format.tools == ToolFormat::none ? Phase::only_text : Phase::call;
}

void CallSplitter::push(std::string_view bytes, ReplyPiece& out) {
  for (const char byte : bytes) push(byte, out);
}

void CallSplitter::push(char byte, ReplyPiece& out) {
  switch (phase_) {
    case Phase::text:
      read_text(byte, out);
      break;
    case Phase::call:
      syntax_.notation == Notation::json ? read_json_call(byte, out) : read_other_call(byte, out);
      break;
    case Phase::after_call:
      read_after_call(byte, out);
      break;
    case Phase::only_text:
      out.text += std::exchange(space_, {}) + byte;
      break;
  }
}

void CallSplitter::finish(ReplyPiece& out) {
  while (phase_ == Phase::call) syntax_.notation == Notation::json ? give_up_call(out) : try_other_call(true, out);
  release(held_, out);
  if (!ends_with_call_) out.text += space_;
  space_.clear();
  enter(Phase::only_text);
}

void CallSplitter::read_text(char byte, ReplyPiece& out) {
  release(hold_back(held_, byte, syntax_.open), out);
  if (calls_or_text_ && has_text_) {
    release(held_, out);
    enter(Phase::only_text);
  } else if (held_ == syntax_.open) {
    enter(Phase::call);
  }
}

void CallSplitter::read_json_call(char byte, ReplyPiece& out) {
  held_ += byte;
  if (in_string_) {
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
    if (byte == '\n') give_up_call(out);
  } else if (byte == '{' || byte == '[') {
    ++depth_;
  } else if (depth_ == 0 ? !is_space(byte) : !may_stand_outside_string(byte)) {
    give_up_call(out);
  } else if (byte == '}' || byte == ']') {
    // Without a marker, only its exact form tells a call from a JSON answer that has a name.
    const bool exact = calls_or_text_ && syntax_.open.empty();
    if (--depth_ == 0 && !take_calls(read_json_calls(held_, exact), out)) give_up_call(out);
  } else {
    in_string_ = byte == '"';
  }
}

/// The text is read from its start: at a marker, and whenever it has doubled, so that prose is not held for long.
/// In a call that is full of markers, most are passed over, which keeps the work linear.
void CallSplitter::read_other_call(char byte, ReplyPiece& out) {
  held_ += byte;
  const bool at_marker = held_.ends_with(syntax_.open) || (!syntax_.close.empty() && held_.ends_with(syntax_.close));
  if ((at_marker && bytes_read_ <= 16 * held_.size()) || std::has_single_bit(held_.size())) try_other_call(false, out);
}

void CallSplitter::try_other_call(bool is_whole, ReplyPiece& out) {
  bytes_read_ += held_.size();
  const CallsRead read = read_calls_in(syntax_.notation, held_, declared_, is_whole);
  if (read.may_go_on) return;
  const std::string rest = held_.substr(read.length);
  take_calls(read.calls, out) ? push(rest, out) : give_up_call(out);
}

bool CallSplitter::take_calls(const std::vector<ToolCall>& calls, ReplyPiece& out) {
  const auto is_declared = [&](const ToolCall& call) {
    return std::any_of(declared_.begin(), declared_.end(), [&](const Tool& tool) { return tool.name == call.name; });
  };
  if (calls.empty() || (syntax_.open.empty() && !std::all_of(calls.begin(), calls.end(), is_declared))) return false;
  out.tool_calls.insert(out.tool_calls.end(), calls.begin(), calls.end());
  space_.clear();
  ends_with_call_ = true;
  enter(Phase::after_call);
  return true;
}

/// What was held may end with the start of the next call, so it is read again as text.
void CallSplitter::give_up_call(ReplyPiece& out) {
  const std::string held = std::move(held_);
  if (syntax_.open.empty()) {
    enter(Phase::only_text);
    release(held, out);
    return;
  }
  enter(Phase::text);
  release(syntax_.open, out);
  // Only the end is read again, which keeps the work linear.
  const std::size_t certain = held.size() - std::min(held.size(), syntax_.open.size());
  release(std::string_view(held).substr(0, certain), out);
  push(std::string_view(held).substr(certain), out);
}

void CallSplitter::read_after_call(char byte, ReplyPiece& out) {
  if (held_.empty() && is_space(byte)) {
    space_ += byte;
    return;
  }
  if (syntax_.open.empty() && byte == ';') return;
  held_ += byte;
  if (held_ == syntax_.close) {
    space_.clear();
    enter(Phase::text);
  } else if (!syntax_.close.starts_with(held_)) {
    const std::string held = std::move(held_);
    enter(syntax_.open.empty() ? Phase::call : Phase::text);
    push(held, out);
  }
}

void CallSplitter::release(std::string_view bytes, ReplyPiece& out) {
  for (const char byte : bytes) {
    if (is_space(byte)) {
      space_ += byte;
      continue;
    }
    if (has_text_ || !ends_with_call_) out.text += space_;
    space_.clear();
    out.text += byte;
    has_text_ = true;
    ends_with_call_ = false;
  }
}

void CallSplitter::enter(Phase phase) {
  phase_ = phase;
  held_.clear();
  bytes_read_ = depth_ = 0;
  in_string_ = escaped_ = false;
}

}  // namespace dunnock::chat
