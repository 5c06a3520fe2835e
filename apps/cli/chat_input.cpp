#include "chat_input.h"

#include <cstdio>
#include <initializer_list>
#include <string_view>

#include "base/fail.h"
#include "base/os/terminal.h"
#include "base/text_file.h"
#include "chat_editor.h"

namespace dunnock::cli {
namespace {

constexpr std::string_view quotes = R"(""")";

[[noreturn]] void reject_size(std::string_view what) {
  fail(ErrorKind::invalid_argument, "{} is larger than the limit of {} bytes", what, base::max_text_file_bytes);
}

/// Quotes may open a message, or the text of a command that sets the system message.
std::optional<std::size_t> opening_quotes(std::string_view line) {
  for (const std::string_view before : {"", "/system ", "/set system "}) {
    if (line.starts_with(before) && line.substr(before.size()).starts_with(quotes)) return before.size();
  }
  return std::nullopt;
}

/// The text between the quotes, less the line breaks next to them.
std::string unquote(std::string_view text) {
  text.remove_prefix(quotes.size());
  if (text.ends_with(quotes)) text.remove_suffix(quotes.size());
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  return std::string(text);
}

}  // namespace

ChatInput::ChatInput() {
  if (base::is_terminal(base::Stream::input) && base::is_terminal(base::Stream::error)) {
    editor_ = std::make_unique<LineEditor>();
  } else if (base::input_is_file()) {
    file_ = base::read_text_file("-");
  }
}

ChatInput::~ChatInput() = default;

std::optional<ChatInput::Entry> ChatInput::read() {
  std::optional<std::string> text = read_line("> ");
  if (!text) return {};
  const std::optional<std::size_t> opening = opening_quotes(*text);
  const bool quoted = opening.has_value();
  const std::size_t start = opening.value_or(0);
  while (quoted ? !std::string_view(*text).substr(start + quotes.size()).ends_with(quotes) : text->ends_with('\\')) {
    const std::optional<std::string> more = read_line(". ");
    if (editor_ && editor_->discarded()) return Entry{};
    if (!more) break;
    if (!quoted) text->pop_back();
    text->append("\n").append(*more);
  }
  if (editor_) editor_->remember(*text);
  if (!quoted) return Entry{*text, false};
  return Entry{text->substr(0, start) + unquote(std::string_view(*text).substr(start)), start == 0};
}

std::optional<std::string> ChatInput::read_line(const char* prompt) {
  return editor_ ? editor_->read(prompt) : read_redirected_line();
}

std::optional<std::string> ChatInput::read_redirected_line() {
  if (file_) {
    if (file_position_ >= file_->size()) return {};
    std::string line = file_->substr(file_position_, file_->find('\n', file_position_) - file_position_);
    file_position_ += line.size() + 1;
    return line;
  }
  // A program at the other end of a pipe may wait for each reply, so this must not wait for more than a line.
  std::string line;
  int byte = base::read_input_byte();
  if (byte == EOF) return {};
  for (; byte != EOF && byte != '\n'; byte = base::read_input_byte()) {
    if (line.size() == base::max_text_file_bytes) reject_size("a line of standard input");
    line += static_cast<char>(byte);
  }
  if (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF")) {  // UTF-16 cannot be cut at a byte.
    for (; byte != EOF; byte = base::read_input_byte()) {
      if (line.size() == base::max_text_file_bytes) reject_size("standard input");
      line += static_cast<char>(byte);
    }
    file_ = base::decode_text(std::move(line), "standard input");
    return read_redirected_line();
  }
  if (line.ends_with('\r')) line.pop_back();
  return base::decode_text(std::move(line), "standard input");
}

}  // namespace dunnock::cli
