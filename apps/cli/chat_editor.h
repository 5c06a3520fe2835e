#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace dunnock::cli {

/// Reads from the terminal with libedit, and draws on stderr. A paste is one entry however many lines it has.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor() = default;

  /// Nothing after Ctrl-D on an empty line. Ctrl-C gives an empty line.
  std::optional<std::string> read(const char* prompt);

  /// Whether the last `read` ended with Ctrl-C.
  bool discarded() const { return discarded_; }

  /// Adds to the history, which lasts only as long as the program.
  void remember(std::string_view text);

 private:
  static LineEditor& of(EditLine* editor);
  static char* give_prompt(EditLine* editor);
  static unsigned char discard(EditLine* editor, wint_t key);

  std::unique_ptr<HistoryW, void (*)(HistoryW*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
  std::string prompt_;
  bool discarded_ = false;
};

}  // namespace dunnock::cli
