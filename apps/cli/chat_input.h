#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

namespace dunnock::cli {

class LineEditor;

/// What the user sends: from a terminal with editing and history, and otherwise the lines of standard input.
class ChatInput {
 public:
  struct Entry {
    std::string text;
    bool quoted = false;  ///< It stood between `"""`, so it is a message whatever it starts with.
  };

  ChatInput();
  ChatInput(const ChatInput&) = delete;
  ChatInput& operator=(const ChatInput&) = delete;
  ~ChatInput();

  bool is_terminal() const { return editor_ != nullptr; }

  /// One line, or several: joined by a final backslash, or between `"""`. Nothing at the end of the input.
  std::optional<Entry> read();

 private:
  std::optional<std::string> read_line(const char* prompt);
  std::optional<std::string> read_redirected_line();

  std::unique_ptr<LineEditor> editor_;
  std::optional<std::string> file_;  ///< All of standard input, if that is a file.
  std::size_t file_position_ = 0;
};

}  // namespace dunnock::cli
