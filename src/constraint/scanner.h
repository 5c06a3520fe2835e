#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "constraint/limits.h"
#include "dunnock/error.h"

namespace dunnock::constraint {

struct Counts {
  std::uint32_t min = 0;
  std::uint32_t max = unbounded;
};

/// Reads the source of a pattern or a grammar, and names the place of its faults.
class Scanner {
 public:
  /// `name` is what errors call the text, which must be UTF-8.
  Scanner(std::string_view name, std::string_view text);

  bool done() const { return position_ == text_.size(); }
  std::string_view rest() const { return text_.substr(position_); }
  /// The next byte, or 0 at the end.
  char peek() const { return done() ? '\0' : text_[position_]; }
  std::size_t position() const { return position_; }
  void seek(std::size_t position) { position_ = position; }

  /// Passes `expected` if it comes next.
  bool take(std::string_view expected);
  std::string_view take_while(bool (*wanted)(char));
  std::uint32_t take_char();
  std::uint32_t take_hex(std::size_t digits);
  /// `*`, `+`, `?`, `{n}`, `{n,}` or `{n,m}`, if one comes next. Between the numbers only `blanks` may stand.
  std::optional<Counts> take_quantifier(std::string_view blanks = "");

  /// Count the groups that are open, and refuse too many.
  void enter_group();
  void leave_group() { --depth_; }

  [[noreturn]] void reject(std::string_view problem, ErrorKind kind = ErrorKind::invalid_argument) const {
    reject_at(position_, problem, kind);
  }
  [[noreturn]] void reject_at(std::size_t position, std::string_view problem,
                              ErrorKind kind = ErrorKind::invalid_argument) const;

 private:
  std::optional<std::uint32_t> take_count(std::string_view blanks);

  std::string_view name_;
  std::string_view text_;
  std::size_t position_ = 0;
  std::size_t depth_ = 0;
};

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

}  // namespace dunnock::constraint
