#pragma once

// What `run` and `chat` share.

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "dunnock/conversation.h"
#include "flags.h"
#include "markdown.h"

namespace dunnock::cli {

/// Reads the files that the flags name. Call it before `load_model`, so that a bad file fails at once.
ConversationOptions prepare_conversation(const TemplateFlags& flags);

/// Replaces the system message, or removes it if `text` is empty.
void set_system_message(std::vector<Message>& messages, std::string_view text);

/// Streams the first candidate, and prints the others after it. Thinking goes to stderr, and a call is a line of JSON.
class ReplyOutput {
 public:
  explicit ReplyOutput(std::size_t candidates) : numbered_(candidates > 1) {}

  /// For a terminal: wraps the reply at words, and shows its Markdown.
  void render_markdown();

  void stream(const ReplyPiece& piece);

  /// Also prints the speed, the seed, and what cut the reply short.
  void finish(const Reply& reply);

  void end_line();

 private:
  enum class Line { closed, thinking, text };

  void write(std::size_t candidate, const ReplyPiece& piece);
  void write(Line kind, std::string_view text);

  bool numbered_;
  std::optional<MarkdownRenderer> text_renderer_;
  std::optional<MarkdownRenderer> thinking_renderer_;
  Line line_ = Line::closed;
  std::size_t next_heading_ = 0;
};

}  // namespace dunnock::cli
