// Turns expressions over characters into expressions over the bytes that spell them.

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "constraint/regex/regex.h"

namespace dunnock::constraint {
namespace {

/// Spells the digits from `first` to `last`, where `left` digits are left, this one included.
using DigitSpeller = std::function<Regex(int left, std::uint32_t first, std::uint32_t last)>;

/// The numbers in `values`, each written as `count` digits of `bits` bits.
Regex numerals(RegexPool& pool, CharRange values, int count, int bits, const DigitSpeller& spell) {
  if (count == 0) return empty_text;
  const int shift = (count - 1) * bits;
  const std::uint32_t full = (1U << shift) - 1;
  const auto piece = [&](std::uint32_t first, std::uint32_t last, CharRange rest) {
    return pool.concat(spell(count, first, last), numerals(pool, rest, count - 1, bits, spell));
  };
  std::uint32_t first = values.first >> shift;
  std::uint32_t last = values.last >> shift;
  const CharRange rest = {values.first & full, values.last & full};
  if (first == last) return piece(first, last, rest);
  std::vector<Regex> pieces;
  if (rest.first != 0) {
    pieces.push_back(piece(first, first, {rest.first, full}));
    ++first;
  }
  if (rest.last != full) {
    pieces.push_back(piece(last, last, {0, rest.last}));
    --last;
  }
  if (first <= last) pieces.push_back(piece(first, last, {0, full}));
  return pool.any_of(std::move(pieces));
}

Regex utf8_bytes(RegexPool& pool, const CharSet& set) {
  static constexpr std::array<CharRange, 4> by_length = {
      {{0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xFFFF}, {0x10000, last_code_point}}};
  static constexpr std::array<std::uint32_t, 4> leads = {0, 0xC0, 0xE0, 0xF0};
  std::vector<Regex> spellings;
  for (int length = 1; length <= 4; ++length) {
    const DigitSpeller byte = [&](int left, std::uint32_t first, std::uint32_t last) {
      const std::uint32_t marker = left == length ? leads[length - 1] : 0x80;
      return pool.range(marker + first, marker + last);
    };
    const CharSet part = set & CharSet{by_length[length - 1]};
    for (const CharRange codes : part.ranges()) spellings.push_back(numerals(pool, codes, length, 6, byte));
  }
  return pool.any_of(std::move(spellings));
}

Regex four_hex_digits(RegexPool& pool, CharRange units) {
  return numerals(pool, units, 4, 4, [&](int, std::uint32_t first, std::uint32_t last) {
    std::vector<CharRange> digits = {{'0' + first, '0' + std::min(last, 9U)}};
    for (const std::uint32_t ten : {U'a', U'A'}) {
      if (last >= 10) digits.push_back({ten + std::max(first, 10U) - 10, ten + last - 10});
    }
    return pool.one_of(CharSet(std::move(digits)));
  });
}

/// What follows the backslash. Characters past U+FFFF are surrogate pairs.
Regex json_escapes(RegexPool& pool, const CharSet& set) {
  const DigitSpeller surrogate = [&](int left, std::uint32_t first, std::uint32_t last) {
    if (left == 2) return four_hex_digits(pool, {0xD800 + first, 0xD800 + last});
    return pool.concat(pool.literal("\\u"), four_hex_digits(pool, {0xDC00 + first, 0xDC00 + last}));
  };
  std::vector<Regex> numbers;
  for (const auto [first, last] : set.ranges()) {
    if (first <= 0xFFFF) numbers.push_back(four_hex_digits(pool, {first, std::min(last, 0xFFFFU)}));
    if (last <= 0xFFFF) continue;
    numbers.push_back(numerals(pool, {std::max(first, 0x10000U) - 0x10000, last - 0x10000}, 2, 10, surrogate));
  }
  static constexpr std::string_view characters = "\"\\/\b\f\n\r\t";
  static constexpr std::string_view letters = "\"\\/bfnrt";
  std::vector<Regex> escapes = {pool.concat(pool.literal("u"), pool.any_of(std::move(numbers)))};
  for (std::size_t i = 0; i < letters.size(); ++i) {
    if (set.contains(static_cast<unsigned char>(characters[i]))) escapes.push_back(pool.literal(letters.substr(i, 1)));
  }
  return pool.any_of(std::move(escapes));
}

/// The characters that are spelled as their own single byte.
const CharSet& single_bytes(bool in_json) {
  static const CharSet ascii = {{0, 0x7F}};
  static const CharSet unescaped = ascii & CharSet::plain();
  return in_json ? unescaped : ascii;
}

}  // namespace

Regex RegexPool::utf8(Regex regex) { return spelled(utf8_kind, regex); }

Regex RegexPool::json_string(Regex regex) { return concat(literal("\""), spelled(quoted_kind, regex)); }

Regex RegexPool::spelled(Kind how, Regex regex) {
  if (regex == no_text) return no_text;
  if (regex == empty_text) return how == quoted_kind ? literal("\"") : empty_text;
  Facts facts = wrapper_facts(regex);
  facts.longest = unbounded;
  facts.matches_empty &= how == utf8_kind;
  return add({how, regex}, facts);
}

/// The spellings of one character of `set` that take more than a byte.
Regex RegexPool::spelled_char(Kind how, const CharSet& set) {
  const std::uint64_t key = pair_key(how, one_of(set));
  if (const auto known = spelled_chars_.find(key); known != spelled_chars_.end()) return known->second;
  Regex spelling = utf8_bytes(*this, set & ~single_bytes(false));
  if (how == quoted_kind) spelling = any_of({spelling, concat(literal("\\"), json_escapes(*this, set))});
  return spelled_chars_[key] = spelling;
}

std::vector<Edge> RegexPool::spelled_edges(Kind how, Regex inner) {
  static const std::array<CharSet, 2> several_bytes = {~single_bytes(false), ~single_bytes(true)};
  const bool in_json = how == quoted_kind;
  const auto characters = edges(inner);
  std::vector<Edge> by_target(characters.begin(), characters.end());
  std::sort(by_target.begin(), by_target.end(), [](const Edge& a, const Edge& b) { return a.target < b.target; });
  std::vector<Edge> result;
  if (in_json && matches_empty(inner)) result.push_back({'"', '"', empty_text});
  for (auto edge = by_target.begin(); edge != by_target.end();) {
    const Regex target = edge->target;
    std::vector<CharRange> ranges;
    for (; edge != by_target.end() && edge->target == target; ++edge) ranges.push_back({edge->first, edge->last});
    const CharSet set(std::move(ranges));
    const Regex rest = spelled(how, target);
    const CharSet direct = set & single_bytes(in_json);
    for (const auto [first, last] : direct.ranges()) result.push_back({first, last, rest});
    if (direct == set) continue;
    // Needless escapes, such as \u0041 for A, are kept to free text: in a date they would only lead a model astray.
    const Regex spelling = spelled_char(how, set == CharSet::all() ? set : set & several_bytes[in_json ? 1 : 0]);
    for (const Edge& lead : edges(spelling)) result.push_back({lead.first, lead.last, concat(lead.target, rest)});
  }
  return overlay(std::move(result), 0);
}

}  // namespace dunnock::constraint
