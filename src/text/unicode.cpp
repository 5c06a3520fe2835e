#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <vector>

#include "base/utf8.h"
#include "text/unicode_tables.h"

namespace dunnock::text {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

template <class Table>
const Table::value_type* find_range(const Table& table, char32_t code) {
  const auto range = std::partition_point(table.begin(), table.end(), [&](const auto& r) { return r.last < code; });
  return range != table.end() && range->first <= code ? &*range : nullptr;
}

const StandIn* find_stand_in(char32_t code) {
  return code < stand_ins.front().first ? nullptr : find_range(stand_ins, code);
}

/// Right for marks, punctuation and control characters.
utf8proc_category_t category_in_unicode_8(char32_t code) {
  if (code == 0x1734 || code == 0x1171E) return UTF8PROC_CATEGORY_MN;
  if (code == 0x166D || code == 0x111C9) return UTF8PROC_CATEGORY_PO;
  if (code == 0x180E) return UTF8PROC_CATEGORY_CF;
  if (find_range(after_unicode_8, code) != nullptr || find_stand_in(code) != nullptr) return UTF8PROC_CATEGORY_CN;
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

std::size_t last_start(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && base::is_utf8_continuation(text[start])) --start;
  return start;
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void append_decomposition(Codes& codes, char32_t code, NormalForm form) {
  const bool compatible = form == NormalForm::nfkc || form == NormalForm::nfkd;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  std::array<utf8proc_int32_t, 32> parts{};  // The longest decomposition has 18.
  const auto count =
      utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(), options, nullptr);
  codes.insert(codes.end(), parts.begin(), parts.begin() + count);
}

/// utf8proc's own ordering is quadratic in a run of marks.
void order_marks(Codes& codes) {
  const auto is_mark = [](auto code) { return combining_class(code) != 0; };
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if(run, codes.end(), is_mark);
    const auto end = std::find_if_not(run, codes.end(), is_mark);
    std::stable_sort(run, end, [](auto a, auto b) { return combining_class(a) < combining_class(b); });
    run = end;
  }
}

void flush_decomposed(Codes& codes, NormalForm form, std::string& text) {
  order_marks(codes);
  if (form == NormalForm::nfc || form == NormalForm::nfkc) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  for (const auto code : codes) base::append_utf8(text, static_cast<char32_t>(code));
  codes.clear();
}

}  // namespace

bool is_space(char32_t code) {
  return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85 || code == 0xA0 || code == 0x1680 ||
         (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F ||
         code == 0x3000;
}

char32_t first_character(std::string_view text) { return base::decode_utf8(text).code; }

char32_t last_character(std::string_view text) { return first_character(text.substr(last_start(text))); }

std::size_t leading_space(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_space(first_character(rest))) rest.remove_prefix(base::decode_utf8(rest).length);
  return text.size() - rest.size();
}

std::size_t trailing_space(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_space(last_character(rest))) rest = rest.substr(0, last_start(rest));
  return text.size() - rest.size();
}

bool is_word_character(char32_t code) {
  // Joiners and enclosed letters, whose categories would not say so.
  constexpr auto others = std::to_array<CodeRange>(
      {{0x200C, 0x200D}, {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}});
  if (find_range(others, code) != nullptr) return true;
  if (const StandIn* range = find_stand_in(code)) code = range->stand_in;
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC;
}

bool is_punctuation(char32_t code) {
  if (code < 0x80) {
    const bool is_letter = (code | 0x20U) >= 'a' && (code | 0x20U) <= 'z';
    return code > ' ' && code < 0x7F && !is_letter && (code < '0' || code > '9');
  }
  const auto category = category_in_unicode_8(code);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool is_control(char32_t code) {
  if (code < 0x80) return code < ' ' || code == 0x7F;
  const auto category = category_in_unicode_8(code);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO;
}

bool is_nonspacing_mark(char32_t code) { return code >= 0x300 && category_in_unicode_8(code) == UTF8PROC_CATEGORY_MN; }

bool is_chinese(char32_t code) {
  return code >= chinese_characters.front().first && find_range(chinese_characters, code) != nullptr;
}

std::size_t grapheme_length(std::string_view text) {
  const auto known = [](char32_t code) {
    if (find_range(new_marks, code) != nullptr) code = 0x301;
    const StandIn* range = find_stand_in(code);
    return static_cast<utf8proc_int32_t>(range != nullptr ? range->stand_in : code);
  };
  base::Utf8Char last = base::decode_utf8(text);
  std::size_t length = last.length;
  for (utf8proc_int32_t state = 0; length < text.size(); length += last.length) {
    const base::Utf8Char next = base::decode_utf8(text.substr(length));
    if (last.code < 0x80 && next.code < 0x80 && last.code != '\r') break;
    if (utf8proc_grapheme_break_stateful(known(last.code), known(next.code), &state)) break;
    last = next;
  }
  return length;
}

char32_t to_lowercase(char32_t code) {
  if (code < 0x80) return code >= 'A' && code <= 'Z' ? code + ('a' - 'A') : code;
  if (const Capitals* range = find_range(new_capitals, code)) return range->lowercase + (code - range->first);
  return static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
}

std::string to_normal_form(std::string_view text, NormalForm form) {
  std::string result;
  Codes codes;
  while (!text.empty()) {
    const base::Utf8Char character = base::decode_utf8(text);
    if (find_range(never_normalized, character.code) != nullptr || find_stand_in(character.code) != nullptr) {
      flush_decomposed(codes, form, result);
      result += text.substr(0, character.length);
    } else {
      append_decomposition(codes, character.code, form);
    }
    text.remove_prefix(character.length);
  }
  flush_decomposed(codes, form, result);
  return result;
}

std::optional<std::string> with_stand_ins(std::string_view text) {
  std::optional<std::string> copy;
  for (std::size_t at = 0; at < text.size();) {
    const base::Utf8Char character = base::decode_utf8(text.substr(at));
    if (const StandIn* range = find_stand_in(character.code)) {
      if (!copy) copy.emplace(text);
      copy->replace(at, character.length, base::encode_utf8(range->stand_in));
    }
    at += character.length;
  }
  return copy;
}

}  // namespace dunnock::text
