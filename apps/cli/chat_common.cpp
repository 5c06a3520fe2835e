#include "chat_common.h"

#include <fmt/core.h>

#include "base/json_writer.h"
#include "base/os/terminal.h"
#include "inputs.h"
#include "interrupt.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

std::string_view remark_on_ending(const Generation& generation) {
  if (interrupted()) return ", interrupted";
  for (const Candidate& candidate : generation.candidates) {
    if (candidate.finish_reason == FinishReason::length) return ", cut at --max-tokens";
    if (candidate.finish_reason == FinishReason::context) return ", cut at a full context";
  }
  return "";
}

}  // namespace

ConversationOptions prepare_conversation(const TemplateFlags& flags) {
  return {.chat = flags.options.chat_options(), .template_source = read_template(flags)};
}

void set_system_message(std::vector<Message>& messages, std::string_view text) {
  if (!messages.empty() && messages[0].role == "system") messages.erase(messages.begin());
  if (!text.empty()) messages.insert(messages.begin(), {.role = "system", .content = std::string(text)});
}

void ReplyOutput::render_markdown() {
  // Some terminals start a new line as soon as the last column is written.
  const std::size_t columns = base::terminal_width() - 1;
  text_renderer_.emplace(columns, use_colour());
  thinking_renderer_.emplace(columns, false);
}

void ReplyOutput::stream(const ReplyPiece& piece) {
  if (piece.raw.candidate == 0) write(0, piece);
}

void ReplyOutput::finish(const Reply& reply) {
  for (std::size_t i = 1; i < reply.candidates.size(); ++i) {
    const Message& message = reply.candidates[i];
    write(i, {.text = message.content, .thinking = message.thinking, .tool_calls = message.tool_calls});
  }
  end_line();
  const Generation& generation = reply.generation;
  note_line(
      fmt::format("{}, seed {}{}", format_timing(generation.timing), generation.seed, remark_on_ending(generation)));
}

void ReplyOutput::end_line() {
  if (line_ != Line::closed) write(line_, "\n");
}

void ReplyOutput::write(std::size_t candidate, const ReplyPiece& piece) {
  if (numbered_ && candidate == next_heading_) {
    end_line();
    print(fmt::format("{}[{}]\n", candidate == 0 ? "" : "\n", next_heading_++));
  }
  write(Line::thinking, piece.thinking);
  write(Line::text, piece.text);
  for (const ToolCall& call : piece.tool_calls) {
    end_line();
    print_line(fmt::format(R"({{"name":{},"arguments":{}}})", base::json_quote(call.name), call.arguments));
  }
}

void ReplyOutput::write(Line kind, std::string_view text) {
  if (text.empty()) return;
  if (line_ != kind) end_line();
  if (!text_renderer_) {
    (kind == Line::text ? print : note)(text);
  } else if (kind == Line::text) {
    print_verbatim(text_renderer_->write(text));
  } else {
    note(thinking_renderer_->write(text));
  }
  line_ = text.ends_with('\n') ? Line::closed : kind;
}

}  // namespace dunnock::cli
