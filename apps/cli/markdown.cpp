#include "markdown.h"

#include <algorithm>

#include "defuse.h"

namespace dunnock::cli {
namespace {

/// How long the text may stand still while the meaning of a mark is open.
constexpr std::size_t most_held_bytes = 240;
constexpr std::string_view decimal_digits = "0123456789";
constexpr std::string_view line_marks = " #-*+>`~_.)0123456789";

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

/// How many bytes at the start of `text` are among `letters`.
std::size_t run_of(std::string_view text, std::string_view letters) {
  return std::min(text.find_first_not_of(letters), text.size());
}

bool is_ascii_word(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || is_one_of(letter, decimal_digits);
}

/// The backticks or tildes with which `body` opens or closes a block of code, or nothing.
std::string_view fence_of(std::string_view body) {
  if (!body.starts_with("```") && !body.starts_with("~~~")) return {};
  const std::size_t length = run_of(body, body.substr(0, 1));
  return body.find('`', length) == std::string_view::npos ? body.substr(0, length) : "";
}

bool is_rule(std::string_view body) {
  return !body.empty() && is_one_of(body[0], "-*_") && std::ranges::count(body, body[0]) >= 3 &&
         run_of(body, std::string{body[0], ' '}) == body.size();
}

/// Text between marks, such as `**this**`.
struct MarkedSpan {
  std::size_t marks = 0;  ///< On each side.
  std::size_t size = 0;   ///< With the marks. 0 if those at the start have no partner.
};

/// Nothing if more text could change the answer. `ends_line` says that none will come. Stars inside a word, a formula
/// or a path are no marks.
std::optional<MarkedSpan> find_span(std::string_view text, char previous, bool ends_line) {
  const std::string_view mark = text.substr(0, 1);
  const std::size_t marks = run_of(text, mark);
  const bool is_code = mark == "`";
  if (marks < text.size()) {
    const bool starts_word = is_one_of(previous, " \t([{\"'-") || static_cast<unsigned char>(previous) >= 0x80;
    // As in COUNT(*), f(*, key) and "*".
    const bool stands_alone =
        is_one_of(text[marks], " \t./,;)]}") || (is_one_of(previous, "\"'") && text[marks] == previous);
    const bool opens = is_code ? previous != '\\' : marks <= 3 && starts_word && !stands_alone;
    if (!opens) return MarkedSpan{marks};
  }
  for (std::size_t at = text.find(mark, marks); at != std::string_view::npos;) {
    const std::size_t length = run_of(text.substr(at), mark);
    const std::size_t end = at + length;
    if (end == text.size() && !ends_line) break;
    const bool ends_word = !is_one_of(text[at - 1], " \t") && (end == text.size() || !is_ascii_word(text[end]));
    // Three stars also close one span that ends with another.
    if (is_code ? length == marks : ends_word && (length == marks || length == 3)) return MarkedSpan{marks, end};
    at = text.find(mark, end);
  }
  return ends_line ? std::optional(MarkedSpan{marks}) : std::nullopt;
}

}  // namespace

std::string MarkdownRenderer::write(std::string_view text) {
  held_ += defused(text);
  std::string_view rest = held_;
  while (!rest.empty()) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    const bool whole = line.size() < rest.size();
    const std::optional<std::size_t> start = line_ == Line::unknown ? start_line(line, whole) : 0;
    if (!start) break;
    line.remove_prefix(*start);
    if (line_ == Line::unbroken) wrap_.write_unbroken(line, line_style_);
    rest.remove_prefix(*start + (line_ == Line::unbroken ? line.size() : write_prose(line, whole, line_style_)));
    if (!whole) break;
    rest.remove_prefix(1);
    wrap_.end_line();
    line_ = Line::unknown;
  }
  held_.erase(0, held_.size() - rest.size());
  return wrap_.take();
}

std::optional<std::size_t> MarkdownRenderer::start_line(std::string_view line, bool whole) {
  const bool is_short = line.size() <= most_held_bytes;
  line = line.substr(0, most_held_bytes);
  const std::string_view body = line.substr(run_of(line, " "));
  const std::string_view fence = is_short ? fence_of(body) : "";
  if (is_short && !whole && (!fence.empty() || run_of(line, line_marks) == line.size())) return std::nullopt;

  if (!fence_.empty()) {
    const bool closes =
        fence.starts_with(fence_) && fence.size() + run_of(body.substr(fence.size()), " ") == body.size();
    start_unbroken({.dim = closes, .code = !closes});
    if (closes) fence_.clear();
  } else if (!fence.empty()) {
    start_unbroken({.dim = true});
    fence_ = fence;
  } else if (body.starts_with('|')) {
    start_unbroken({});
  } else if (styled_ && is_short && is_rule(body)) {
    start_unbroken({.dim = true});
    for (std::size_t i = 0; i < columns_; ++i) wrap_.write_unbroken("\u2500", line_style_);
    return line.size();
  } else {
    return start_prose(line);
  }
  return 0;
}

void MarkdownRenderer::start_unbroken(Style style) {
  line_ = Line::unbroken;
  line_style_ = styled_ ? style : Style();
}

std::size_t MarkdownRenderer::start_prose(std::string_view line) {
  line_ = Line::prose;
  line_style_ = {};
  previous_ = ' ';
  const std::string indent(run_of(line, " "), ' ');
  const std::string_view body = line.substr(indent.size());

  const std::size_t hashes = run_of(body, "#");
  if (styled_ && indent.empty() && hashes >= 1 && hashes <= 6 && body.substr(hashes).starts_with(' ')) {
    line_style_.bold = true;
    return hashes + 1;
  }
  if (body.starts_with("> ")) {
    const std::string bar = indent + (styled_ ? "\u2502 " : "> ");
    wrap_.hang(bar, bar, {.dim = styled_});
    return indent.size() + 2;
  }
  const std::size_t digits = run_of(body, decimal_digits);
  const std::string_view after = body.substr(digits);
  const bool is_item = after.size() >= 2 && is_one_of(after[0], digits == 0 ? "-*+" : ".)") && after[1] == ' ';
  const std::size_t size = indent.size() + (is_item ? digits + 2 : 0);
  const bool has_bullet = styled_ && is_item && digits == 0 && after[0] != '+';
  wrap_.hang(has_bullet ? indent + "\u2022 " : std::string(line.substr(0, size)), std::string(size, ' '), {});
  return size;
}

std::size_t MarkdownRenderer::write_prose(std::string_view text, bool whole, Style style) {
  std::string_view rest = text;
  while (!rest.empty()) {
    std::size_t size = std::min(rest.find_first_of(styled_ ? "*`" : ""), rest.size());
    MarkedSpan span;
    if (size == 0) {
      const std::string_view ahead = rest.substr(0, most_held_bytes);
      const bool sees_all = ahead.size() == rest.size();
      const std::optional<MarkedSpan> found = find_span(ahead, previous_, whole && sees_all);
      if (!found && sees_all) break;
      span = found.value_or(MarkedSpan{run_of(ahead, ahead.substr(0, 1))});
      size = std::max(span.marks, span.size);
    }
    if (span.size == 0) {
      wrap_.write(rest.substr(0, size), style);
    } else if (const std::string_view inner = rest.substr(span.marks, size - 2 * span.marks); rest[0] == '`') {
      wrap_.write(inner, {.bold = style.bold, .italic = style.italic, .code = true});
    } else {
      previous_ = ' ';
      write_prose(inner, true, {.bold = style.bold || span.marks >= 2, .italic = style.italic || span.marks != 2});
    }
    previous_ = rest[size - 1];
    rest.remove_prefix(size);
  }
  return text.size() - rest.size();
}

}  // namespace dunnock::cli
