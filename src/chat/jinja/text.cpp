#include "chat/jinja/text.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/utf8.h"
#include "chat/jinja/sandbox.h"

namespace dunnock::chat::jinja {
namespace {

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_cased(char32_t code) { return is_lower(code) || is_upper(code) || category(code) == UTF8PROC_CATEGORY_LT; }

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

std::string lower_case(char32_t code, bool ends_word) {
  if (code == U'İ') return "i̇";
  if (code == U'Σ' && ends_word) return "ς";
  return base::encode_utf8(static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(code))));
}

std::string upper_case(char32_t code, bool title) {
  if (code == U'ß') return title ? "Ss" : "SS";
  const auto convert = title ? utf8proc_totitle : utf8proc_toupper;
  return base::encode_utf8(static_cast<char32_t>(convert(static_cast<utf8proc_int32_t>(code))));
}

/// The search of Knuth, Morris and Pratt. Unlike string_view::find, it takes linear time.
std::vector<std::size_t> find_from_left(std::string_view text, std::string_view needle, std::size_t limit) {
  std::vector<std::size_t> found;
  if (needle.size() > text.size()) return found;
  std::vector<std::size_t> borders(needle.size());  // Of each prefix: the longest shorter one that it ends with.
  const auto extend = [&](std::size_t matched, char next) {
    while (matched > 0 && needle[matched] != next) matched = borders[matched - 1];
    return needle[matched] == next ? matched + 1 : 0;
  };
  for (std::size_t i = 1; i < needle.size(); ++i) borders[i] = extend(borders[i - 1], needle[i]);

  for (std::size_t at = 0, matched = 0; found.size() < limit && at < text.size(); ++at) {
    if (matched == 0 && text[at] != needle[0]) at = text.find(needle[0], at);
    if (at == std::string_view::npos) break;
    matched = extend(matched, text[at]);
    if (matched < needle.size()) continue;
    Sandbox::spend();
    found.push_back(at + 1 - needle.size());
    matched = 0;
  }
  return found;
}

}  // namespace

std::vector<TextRange> Text::plain_ranges() const {
  std::vector<TextRange> ranges;
  for (std::size_t at = plain_.find('\1'); at != npos; at = plain_.find('\1', ranges.back().end)) {
    ranges.push_back({at, std::min(plain_.find('\0', at), plain_.size())});
  }
  return ranges;
}

Text& Text::append(std::string_view bytes, bool plain) {
  if (size() + bytes.size() > max_text_bytes) {
    fail(ErrorKind::unsupported, "a text is longer than the limit of {} MiB", max_text_bytes >> 20);
  }
  Sandbox::spend_bytes(bytes.size() + decoding_cost);
  if (plain) {
    plain_.resize(size());
    plain_.append(bytes.size(), '\1');
  }
  bytes_ += bytes;
  return *this;
}

Text& Text::append(const Text& other, std::size_t begin, std::size_t end) {
  const std::size_t start = size();
  append(other.view().substr(begin, end - begin));
  if (begin < other.plain_.size()) {
    plain_.resize(start);
    plain_.append(other.plain_, begin, end - begin);
  }
  return *this;
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  Sandbox::spend(2);
  Text part;
  part.append(*this, begin, end);
  return part;
}

Characters::Characters(std::string_view text) : text_(text) { Sandbox::spend_bytes(text.size() * decoding_cost); }

Characters::Iterator& Characters::Iterator::operator++() {
  current.begin = current.end;
  if (current.begin < text.size()) {
    const base::Utf8Char next = base::decode_utf8(text.substr(current.begin));
    current.code = next.code;
    current.end += next.length;
  }
  return *this;
}

bool is_space(char32_t code) {
  return code == '\t' || code == 0x1F || is_line_break(code) || category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_letter(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) { return category(code) == UTF8PROC_CATEGORY_ND; }

bool is_word(char32_t code) {
  return code == '_' || is_letter(code) ||
         (category(code) >= UTF8PROC_CATEGORY_ND && category(code) <= UTF8PROC_CATEGORY_NO);
}

bool is_printable(char32_t code) {
  return code == ' ' || (category(code) != UTF8PROC_CATEGORY_CN && category(code) < UTF8PROC_CATEGORY_ZS);
}

bool is_lower(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LL; }

bool is_upper(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LU; }

std::size_t count_characters(std::string_view text) {
  Sandbox::spend_bytes(text.size());
  return text.size() - static_cast<std::size_t>(std::count_if(text.begin(), text.end(), base::is_utf8_continuation));
}

std::size_t position_of(std::string_view text, std::size_t index) {
  std::size_t at = 0;
  while (at < text.size() && (base::is_utf8_continuation(text[at]) || index-- > 0)) ++at;
  Sandbox::spend_bytes(at);
  return at;
}

std::vector<std::size_t> find_all(std::string_view text, std::string_view needle, std::size_t limit, Side side) {
  Sandbox::spend_bytes(text.size() + needle.size());
  std::vector<std::size_t> found;
  if (needle.empty()) {
    Sandbox::spend(text.size());
    for (const Character& character : Characters(text)) found.push_back(character.begin);
    found.push_back(text.size());
    if (side == Side::right && limit < found.size()) found.erase(found.begin(), found.end() - std::ptrdiff_t(limit));
    found.resize(std::min(limit, found.size()));
    return found;
  }
  if (side == Side::left) return find_from_left(text, needle, limit);
  found = find_from_left(std::string(text.rbegin(), text.rend()), std::string(needle.rbegin(), needle.rend()), limit);
  for (std::size_t& at : found) at = text.size() - at - needle.size();
  std::reverse(found.begin(), found.end());
  return found;
}

TextRange stripped_range(std::string_view text, Side side, std::optional<std::string_view> set) {
  const auto strippable_length = [&](std::size_t at) -> std::size_t {
    Sandbox::spend_bytes(decoding_cost + (set ? set->size() : 0));
    const base::Utf8Char character = base::decode_utf8(text.substr(at));
    const bool goes = set ? set->find(text.substr(at, character.length)) != Text::npos : is_space(character.code);
    return goes ? character.length : 0;
  };
  TextRange range{0, text.size()};
  while (side != Side::right && range.begin < range.end) {
    const std::size_t length = strippable_length(range.begin);
    if (length == 0) break;
    range.begin += length;
  }
  while (side != Side::left && range.begin < range.end) {
    std::size_t last = range.end - 1;
    while (last > range.begin && base::is_utf8_continuation(text[last])) --last;
    if (strippable_length(last) == 0) break;
    range.end = last;
  }
  return range;
}

Text strip(const Text& text, Side side, std::optional<std::string_view> set) {
  const TextRange range = stripped_range(text.view(), side, set);
  return text.slice(range.begin, range.end);
}

std::vector<Text> split(const Text& text, std::string_view separator, std::size_t limit, Side side) {
  if (separator.empty()) raise("empty separator");
  std::vector<Text> parts;
  std::size_t begin = 0;
  for (const std::size_t match : find_all(text.view(), separator, limit, side)) {
    parts.push_back(text.slice(begin, match));
    begin = match + separator.size();
  }
  parts.push_back(text.slice(begin));
  return parts;
}

std::vector<Text> split_words(const Text& text, std::size_t limit, Side side) {
  std::vector<TextRange> words;
  for (const Character& character : Characters(text.view())) {
    if (is_space(character.code)) continue;
    if (words.empty() || words.back().end != character.begin) {
      Sandbox::spend();
      words.push_back({character.begin, 0});
    }
    words.back().end = character.end;
  }
  if (limit < words.size() && side == Side::left) {
    words.resize(limit + 1);
    words.back().end = text.size();
  } else if (limit < words.size()) {
    words.erase(words.begin(), words.end() - static_cast<std::ptrdiff_t>(limit + 1));
    words.front().begin = 0;
  }
  std::vector<Text> parts;
  parts.reserve(words.size());
  for (const TextRange& word : words) parts.push_back(text.slice(word.begin, word.end));
  return parts;
}

std::vector<Text> split_lines(const Text& text, bool keep_ends) {
  std::vector<Text> lines;
  std::size_t begin = 0;
  for (const Character& character : Characters(text.view())) {
    if (character.begin < begin || !is_line_break(character.code)) continue;
    const std::size_t end = character.end + (text.view().substr(character.begin, 2) == "\r\n" ? 1 : 0);
    lines.push_back(text.slice(begin, keep_ends ? end : character.begin));
    begin = end;
  }
  if (begin < text.size()) lines.push_back(text.slice(begin));
  return lines;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, std::size_t limit) {
  Text result;
  std::size_t begin = 0;
  for (const std::size_t match : find_all(text.view(), old, limit)) {
    result.append(text, begin, match).append(replacement);
    begin = match + old.size();
  }
  result.append(text, begin);
  return result;
}

Text repeat(const Text& text, std::int64_t count) {
  Text result;
  for (std::int64_t i = 0; i < count && !text.empty(); ++i) result.append(text);
  return result;
}

Text change_case(const Text& text, Case wanted) {
  Text result;
  bool in_word = false;
  for (const Character& character : Characters(text.view())) {
    const bool title = (wanted == Case::title && !in_word) || (wanted == Case::capitalized && character.begin == 0);
    const bool upper = title || wanted == Case::upper || (wanted == Case::swapped && is_lower(character.code));
    const std::string_view rest = text.view().substr(character.end);
    const bool ends_word = in_word && (rest.empty() || !is_cased(base::decode_utf8(rest).code));
    result.append(upper ? upper_case(character.code, title) : lower_case(character.code, ends_word),
                  text.is_plain(character.begin));
    in_word = is_cased(character.code);
  }
  return result;
}

Text pad(const Text& text, std::int64_t width, Side side, const Text& fill) {
  const auto length = static_cast<std::int64_t>(count_characters(text.view()));
  const std::int64_t missing = std::max(width, length) - length;
  std::int64_t before = side == Side::left ? missing : 0;
  if (side == Side::both) before = missing / 2 + (missing & width & 1);
  return repeat(fill, before).append(text).append(repeat(fill, missing - before));
}

Text escape_html(const Text& text) {
  constexpr std::string_view special = "&<>'\"";
  constexpr std::string_view entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Text result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t which = special.find(text.view()[at]);
    result.append(which == Text::npos ? text.view().substr(at, 1) : entities[which], text.is_plain(at));
  }
  return result;
}

}  // namespace dunnock::chat::jinja
