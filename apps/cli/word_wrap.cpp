#include "word_wrap.h"

#include <utf8proc.h>

#include <utility>

#include "base/utf8.h"

namespace dunnock::cli {
namespace {

constexpr std::size_t tab_columns = 4;

std::size_t columns_of(char32_t code) { return utf8proc_charwidth(static_cast<utf8proc_int32_t>(code)); }

std::size_t columns_of(std::string_view text) {
  std::size_t columns = 0;
  while (!text.empty()) {
    const base::Utf8Char next = base::decode_utf8(text);
    columns += columns_of(next.code);
    text.remove_prefix(next.length);
  }
  return columns;
}

/// No line starts with an accent, a comma or a closing bracket.
bool clings_to_last(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return columns_of(code) == 0 || category == UTF8PROC_CATEGORY_PO || category == UTF8PROC_CATEGORY_PE ||
         category == UTF8PROC_CATEGORY_PF;
}

}  // namespace

void WordWrap::write(std::string_view text, Style style) {
  while (!text.empty()) {
    const base::Utf8Char next = base::decode_utf8(text);
    text.remove_prefix(next.length);
    const bool is_space = next.code == ' ' || next.code == '\t';
    const bool is_wide = columns_of(next.code) == 2;
    if (is_space || ((is_wide || after_wide_) && !clings_to_last(next.code))) {
      place_word();
      inside_long_word_ = false;
    }
    after_wide_ = is_wide;
    if (is_space) {
      spaces_ += next.code == ' ' ? 1 : tab_columns;
      continue;
    }
    word_.push_back({next.code, style});
    word_width_ += columns_of(next.code);
    if (inside_long_word_ || margin_width_ + word_width_ > columns_) {
      place_word();
      inside_long_word_ = true;
    }
  }
}

void WordWrap::write_unbroken(std::string_view text, Style style) {
  if (text.empty()) return;
  switch_to(style);
  ready_ += text;
  column_ += columns_of(text);
}

void WordWrap::hang(std::string_view first, std::string_view later, Style style) {
  write_unbroken(first, style);
  if (2 * columns_of(later) > columns_) return;  // It would leave no room for words.
  margin_ = later;
  margin_style_ = style;
  margin_width_ = columns_of(later);
}

void WordWrap::end_line() {
  place_word();
  switch_to({});
  std::string ready = std::move(ready_) + '\n';
  *this = WordWrap(columns_);
  ready_ = std::move(ready);
}

std::string WordWrap::take() {
  switch_to({});
  return std::exchange(ready_, {});
}

void WordWrap::place_word() {
  if (word_.empty()) return;
  if (!inside_long_word_ && column_ + spaces_ + word_width_ > columns_) {
    spaces_ = 0;
    if (column_ > margin_width_) {
      switch_to({});
      ready_ += '\n';
      column_ = 0;
      write_unbroken(margin_, margin_style_);
    }
  }
  write_unbroken(std::string(std::exchange(spaces_, 0), ' '), {});
  for (const Letter& letter : word_) write_unbroken(base::encode_utf8(letter.code), letter.style);
  word_.clear();
  word_width_ = 0;
}

void WordWrap::switch_to(Style style) {
  if (std::exchange(style_, style) == style) return;
  ready_ += "\x1b[0";
  if (style.bold) ready_ += ";1";
  if (style.dim) ready_ += ";2";
  if (style.italic) ready_ += ";3";
  if (style.code) ready_ += ";36";
  ready_ += 'm';
}

}  // namespace dunnock::cli
