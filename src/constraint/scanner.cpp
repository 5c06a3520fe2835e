#include "constraint/scanner.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "constraint/regex/char_set.h"

namespace dunnock::constraint {

Scanner::Scanner(std::string_view name, std::string_view text) : name_(name), text_(text) {
  if (const std::size_t valid = base::valid_utf8_prefix(text); valid < text.size()) reject_at(valid, "invalid UTF-8");
}

bool Scanner::take(std::string_view expected) {
  if (!rest().starts_with(expected)) return false;
  position_ += expected.size();
  return true;
}

std::string_view Scanner::take_while(bool (*wanted)(char)) {
  const std::size_t start = position_;
  while (!done() && wanted(peek())) ++position_;
  return text_.substr(start, position_ - start);
}

std::uint32_t Scanner::take_char() {
  if (done()) reject("the text ends too early");
  const base::Utf8Char next = base::decode_utf8(rest());
  position_ += next.length;
  return next.code;
}

std::uint32_t Scanner::take_hex(std::size_t digits) {
  const std::string_view text = rest().substr(0, digits);
  const auto code = base::parse_integer<std::uint32_t>(text, 16);
  if (!code || text.size() < digits) reject("expected hexadecimal digits");
  if (*code > last_code_point) reject("no such character");
  position_ += digits;
  return *code;
}

std::optional<std::uint32_t> Scanner::take_count(std::string_view blanks) {
  const auto skip = [&] { position_ = std::min(text_.find_first_not_of(blanks, position_), text_.size()); };
  skip();
  const std::string_view digits = take_while(is_digit);
  skip();
  if (digits.empty()) return {};
  std::uint64_t count = 0;
  for (const char digit : digits) count = std::min<std::uint64_t>(count * 10 + (digit - '0'), max_count);
  return static_cast<std::uint32_t>(count);
}

std::optional<Counts> Scanner::take_quantifier(std::string_view blanks) {
  if (take("*")) return Counts{0, unbounded};
  if (take("+")) return Counts{1, unbounded};
  if (take("?")) return Counts{0, 1};
  const std::size_t start = position_;
  if (!take("{")) return {};
  const auto min = take_count(blanks);
  const auto max = take(",") ? take_count(blanks).value_or(unbounded) : min;
  if (!max || (!min && *max == unbounded) || !take("}")) {
    position_ = start;
    return {};
  }
  if (!min) reject_at(start, "a repetition needs its least count, as in {0,3}");
  if (*min > *max) reject_at(start, "the counts of a repetition are out of order");
  return Counts{*min, *max};
}

void Scanner::enter_group() {
  if (++depth_ > max_nesting) reject(fmt::format("groups nest more than {} deep", max_nesting), ErrorKind::unsupported);
}

void Scanner::reject_at(std::size_t position, std::string_view problem, ErrorKind kind) const {
  const std::string_view before = text_.substr(0, position);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto column =
      1 + std::count_if(line.begin(), line.end(), [](char c) { return !base::is_utf8_continuation(c); });
  if (text_.find('\n') == std::string_view::npos) fail(kind, "{}, column {}: {}", name_, column, problem);
  fail(kind, "{}, line {}, column {}: {}", name_, 1 + std::count(before.begin(), before.end(), '\n'), column, problem);
}

}  // namespace dunnock::constraint
