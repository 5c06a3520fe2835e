#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace dunnock::cli {

/// Reads from the terminal with libedit, or Windows' console, and draws on stderr. A paste is one entry however many
/// lines it has.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  /// Nothing after Ctrl-D on an empty line. Ctrl-C gives an empty line.
  std::optional<std::string> read(const char* prompt);

  /// Whether the last `read` ended with Ctrl-C.
  bool discarded() const;

  /// Adds to the history, which lasts only as long as the program.
  void remember(std::string_view text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dunnock::cli
