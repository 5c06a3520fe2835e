#include "chat/jinja/lexer.h"

#include <algorithm>
#include <optional>

#include "base/ascii.h"
#include "base/utf8.h"
#include "chat/jinja/format.h"
#include "chat/jinja/sandbox.h"
#include "chat/jinja/text.h"

namespace dunnock::chat::jinja {
namespace {

constexpr std::size_t npos = std::string_view::npos;

std::string normalize(std::string_view source) {
  if (source.size() > max_source_bytes) {
    fail(ErrorKind::unsupported, "the chat template is longer than the limit of {} MiB", max_source_bytes >> 20);
  }
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  const Text newline("\n");
  std::string text(replace(replace(Text(base::repair_utf8(source)), "\r\n", newline), "\r", newline).view());
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(normalize(source)) {}

  std::vector<Lexeme> run() {
    while (at_ < source_.size()) {
      const std::size_t tag = find_tag();
      read_data(tag);
      if (tag < source_.size()) read_tag();
    }
    add(LexemeKind::end, "");
    return std::move(lexemes_);
  }

 private:
  std::string_view from(std::size_t at) const { return std::string_view(source_).substr(std::min(at, source_.size())); }
  bool is_one_of(std::size_t at, std::string_view set) const {
    return at < source_.size() && set.find(source_[at]) != npos;
  }
  std::size_t after_space(std::size_t at) const { return at + stripped_range(from(at), Side::left).begin; }
  std::size_t after_sign(std::size_t at) const { return at + (is_one_of(at, "+-") ? 1 : 0); }

  void move_to(std::size_t at) {
    const std::string_view passed = from(at_).substr(0, at - at_);
    line_ += static_cast<std::size_t>(std::count(passed.begin(), passed.end(), '\n'));
    at_ = at;
  }

  void add(LexemeKind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  void add_until(LexemeKind kind, std::size_t end) {
    add(kind, from(at_).substr(0, end - at_));
    move_to(end);
  }

  std::size_t find_tag() const {
    std::size_t tag = source_.find('{', at_);
    while (tag != npos && !is_one_of(tag + 1, "{%#")) tag = source_.find('{', tag + 1);
    return std::min(tag, source_.size());
  }

  /// Reads the text before a tag, less the whitespace that the tag removes.
  void read_data(std::size_t tag) {
    std::string_view text = from(at_).substr(0, tag - at_);
    const std::size_t kept = stripped_range(text, Side::right).end;
    if (is_one_of(tag + 2, "-")) {
      text = text.substr(0, kept);
    } else if (is_one_of(tag + 1, "%#") && !is_one_of(tag + 2, "+")) {
      const std::size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && kept <= last_line) text = text.substr(0, last_line);
    }
    if (!text.empty()) add(LexemeKind::data, text);
    move_to(tag);
  }

  /// If `closer` stands at `at`: where the text goes on after it and the whitespace that it removes.
  std::optional<std::size_t> after_closer(std::size_t at, std::string_view closer, bool trims_line) const {
    const std::size_t mark = trims_line || is_one_of(at, "-") ? after_sign(at) : at;
    if (!from(mark).starts_with(closer)) return {};
    const std::size_t end = mark + closer.size();
    if (is_one_of(at, "-")) return after_space(end);
    return end + (trims_line && mark == at && is_one_of(end, "\n") ? 1 : 0);
  }

  /// If the tag at `tag` holds only `word`: where the text goes on.
  std::optional<std::size_t> after_lone_word(std::size_t tag, std::string_view word, bool trims_line) const {
    const std::size_t at = after_space(after_sign(tag + 2));
    if (!from(at).starts_with(word)) return {};
    return after_closer(after_space(at + word.size()), "%}", trims_line);
  }

  void read_tag() {
    if (source_[at_ + 1] == '#') {
      read_comment();
    } else if (source_[at_ + 1] == '{') {
      read_code(LexemeKind::print_begin, LexemeKind::print_end, "}}");
    } else if (const auto body = after_lone_word(at_, "raw", false)) {
      move_to(*body);
      read_raw();
    } else {
      read_code(LexemeKind::block_begin, LexemeKind::block_end, "%}");
    }
  }

  void read_comment() {
    const std::size_t body = after_sign(at_ + 2);
    const std::size_t closer = source_.find("#}", body);
    if (closer == npos) fail_syntax(line_, "a comment is not closed");
    move_to(*after_closer(closer > body && is_one_of(closer - 1, "+-") ? closer - 1 : closer, "#}", true));
  }

  void read_raw() {
    for (std::size_t tag = source_.find("{%", at_); tag != npos; tag = source_.find("{%", tag + 2)) {
      if (const auto end = after_lone_word(tag, "endraw", true)) {
        read_data(tag);
        move_to(*end);
        return;
      }
    }
    fail_syntax(line_, "a raw block is not closed");
  }

  void read_code(LexemeKind begin, LexemeKind end, std::string_view closer) {
    add_until(begin, after_sign(at_ + 2));
    std::size_t open_brackets = 0;
    while (true) {
      move_to(after_space(at_));
      if (at_ == source_.size()) fail_syntax(line_, "a tag is not closed");
      if (const auto next =
              open_brackets == 0 ? after_closer(at_, closer, end == LexemeKind::block_end) : std::nullopt) {
        add(end, closer);
        move_to(*next);
        return;
      }
      if (is_one_of(at_, "([{")) ++open_brackets;
      if (is_one_of(at_, ")]}") && open_brackets-- == 0)
        fail_syntax(line_, fmt::format("unexpected '{}'", source_[at_]));
      read_lexeme();
    }
  }

  void read_lexeme() {
    if (is_one_of(at_, "'\"")) {
      read_string();
    } else if (is_one_of(at_, digits)) {
      read_number();
    } else if (const std::size_t end = after_word(at_); end > at_) {
      add_until(LexemeKind::word, end);
    } else if (is_one_of(at_, "+-*/%~[](){}<>=.:|,") || from(at_).starts_with("!=")) {
      const bool doubled = is_one_of(at_, "*/") && source_[at_ + 1] == source_[at_];
      add_until(LexemeKind::word, at_ + (doubled || (is_one_of(at_, "<>=!") && is_one_of(at_ + 1, "=")) ? 2 : 1));
    } else {
      fail_syntax(line_,
                  fmt::format("unexpected '{}'", base::printable(from(at_).substr(0, position_of(from(at_), 1)))));
    }
  }

  std::size_t after_word(std::size_t at) const {
    for (const Character& character : Characters(from(at))) {
      if (!is_word(character.code)) return at + character.begin;
    }
    return source_.size();
  }

  std::size_t after_digits(std::size_t at) const {
    while (is_one_of(at, digits) || (is_one_of(at, "_") && is_one_of(at + 1, digits))) ++at;
    return at;
  }

  void read_number() {
    const bool prefixed = source_[at_] == '0' && is_one_of(at_ + 1, "xXoObB");
    const std::size_t whole = prefixed ? after_word(at_) : after_digits(at_);
    std::size_t end = whole;
    if (!prefixed && source_[at_ - 1] != '.') {  // In `a.0.1`, both numbers are indices.
      if (is_one_of(end, ".") && is_one_of(end + 1, digits)) end = after_digits(end + 1);
      if (is_one_of(end, "eE") && is_one_of(after_sign(end + 1), digits)) end = after_digits(after_sign(end + 1));
    }
    add_until(end == whole ? LexemeKind::integer : LexemeKind::real, end);
  }

  void read_string() {
    std::string text;
    std::size_t at = at_ + 1;
    while (at < source_.size() && source_[at] != source_[at_]) {
      if (source_[at] == '\\' && at + 1 < source_.size()) {
        at = read_escape(at + 1, text);
      } else {
        text += source_[at++];
      }
    }
    if (at >= source_.size()) fail_syntax(line_, "a string is not closed");
    add(LexemeKind::string, text);
    move_to(at + 1);
  }

  /// Appends what the escape after a backslash stands for, and returns its end.
  std::size_t read_escape(std::size_t at, std::string& text) const {
    if (const std::size_t which = std::string_view("\\'\"abfnrtv").find(source_[at]); which != npos) {
      text += "\\'\"\a\b\f\n\r\t\v"[which];
    } else if (const std::size_t size = std::string_view("xuU").find(source_[at]); size != npos) {
      const std::size_t length = std::size_t{2} << size;
      const std::string_view hex = from(at + 1).substr(0, length);
      const auto code = base::parse_integer<std::uint32_t>(hex, 16);
      if (!code || hex.size() < length) fail_syntax(line_, "a string has a broken escape");
      base::append_utf8(text, *code);
      return at + 1 + length;
    } else if (is_one_of(at, "01234567")) {
      const std::string_view three = from(at).substr(0, 3);
      const std::string_view octal = three.substr(0, three.find_first_not_of("01234567"));
      base::append_utf8(text, static_cast<char32_t>(*parse_integer(octal, 8)));
      return at + octal.size();
    } else if (source_[at] != '\n') {
      text += {'\\', source_[at]};
    }
    return at + 1;
  }

  static constexpr std::string_view digits = "0123456789";

  std::string source_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(source).run(); }

void fail_syntax(std::size_t line, std::string_view problem) {
  fail(ErrorKind::bad_file, "chat template, line {}: {}", line, problem);
}

}  // namespace dunnock::chat::jinja
