#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "word_wrap.h"

namespace dunnock::cli {

/// Shows a reply's Markdown on a terminal while it streams: headings, lists, quotes, rules, code, bold and italics.
/// A parser of CommonMark needs the whole text, and this never takes back what it has shown. A mark is hidden only
/// once its partner has come, so `2 * 3` and `**kwargs` lose nothing. The only escapes in the result are its own.
class MarkdownRenderer {
 public:
  /// Without `styled` it keeps every mark, and only wraps.
  MarkdownRenderer(std::size_t columns, bool styled) : wrap_(columns), columns_(columns), styled_(styled) {}

  /// Takes whole characters, and returns what can be shown so far. After a line break, nothing is held back.
  std::string write(std::string_view text);

 private:
  enum class Line : std::uint8_t { unknown, prose, unbroken };

  // These take a line, which is `whole` or has more to come, and return how many of its bytes they have dealt with.
  std::optional<std::size_t> start_line(std::string_view line, bool whole);
  std::size_t start_prose(std::string_view line);
  std::size_t write_prose(std::string_view text, bool whole, Style style);

  void start_unbroken(Style style);

  WordWrap wrap_;
  std::size_t columns_;
  bool styled_;
  std::string held_;
  std::string fence_;  ///< The marks that opened the block of code. Empty outside one.
  Line line_ = Line::unknown;
  Style line_style_;
  char previous_ = ' ';  ///< The byte of prose before those that are held.
};

}  // namespace dunnock::cli
