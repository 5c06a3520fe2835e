#include "chat/tools/thought_calls.h"

#include <utility>

namespace dunnock::chat {
namespace {

ReplyFormat format_in_thinking(const ReplyFormat& reply) {
  if (reply.calls_or_text || reply.thinking.close.empty()) return {};
  return {.tools = reply.tools, .declared = reply.declared, .parallel_calls = reply.parallel_calls};
}

}  // namespace

ThoughtCalls::ThoughtCalls(const ReplyFormat& format) : parser_(format_in_thinking(format), true) {}

void ThoughtCalls::push(std::string_view thinking, ReplyPiece& out) {
  held_ += thinking;
  parser_.push(thinking, parsed_);
  if (!parsed_.tool_calls.empty()) return;
  // Up to its first call, the parser's text is the start of what it was given.
  held_.erase(0, parsed_.text.size());
  out.thinking += std::exchange(parsed_.text, {});
}

void ThoughtCalls::finish(bool as_calls, ReplyPiece& out) {
  if (!as_calls) {
    out.thinking += held_;
    return;
  }
  parser_.finish(parsed_);
  out.thinking += parsed_.text;
  out.tool_calls = std::move(parsed_.tool_calls);
  out.call_deltas = std::move(parsed_.call_deltas);
}

}  // namespace dunnock::chat
