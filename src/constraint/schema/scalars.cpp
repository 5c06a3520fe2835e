#include "constraint/schema/scalars.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "constraint/schema/numerals.h"

namespace dunnock::constraint {
namespace {

std::string ascii_escaped(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const base::Utf8Char next = base::decode_utf8(text);
    const std::uint32_t code = next.code;
    text.remove_prefix(next.length);
    if (code < 0x7F) {
      escaped += static_cast<char>(code);
    } else if (code <= 0xFFFF) {
      escaped += fmt::format("\\u{:04x}", code);
    } else {
      escaped += fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
    }
  }
  return escaped;
}

}  // namespace

bool admits(RegexPool& pool, const NumberShape& shape, const Decimal& value) {
  pool.budget().spend(comparing_steps(value));
  const auto& low = shape.low;
  const auto& high = shape.high;
  if (low && (low->exclusive ? value <= low->value : value < low->value)) return false;
  if (high && (high->exclusive ? value >= high->value : value > high->value)) return false;
  const auto divides = [&](const Decimal& step) { return pool.matches(multiples(pool, step), value.text()); };
  return std::all_of(shape.multiple_of.begin(), shape.multiple_of.end(), divides) &&
         std::none_of(shape.not_multiple_of.begin(), shape.not_multiple_of.end(), divides);
}

bool admits(RegexPool& pool, const StringShape& shape, std::string_view value, bool surely) {
  pool.budget().spend(comparing_steps(value));
  const auto length = std::count_if(value.begin(), value.end(), [](char c) { return !base::is_utf8_continuation(c); });
  return length >= shape.min && length <= shape.max &&
         pool.matches(surely ? shape.language.surely : shape.language.maybe, value);
}

Language language_of(RegexPool& pool, const StringShape& shape) {
  const Regex lengths = pool.repeat(any_char, shape.min, shape.max);
  const Language language = intersect(pool, shape.language, {lengths, lengths});
  if (!shape.values) return language;
  std::vector<Regex> literals;
  for (const std::string_view value : *shape.values) literals.push_back(pool.literal(value));
  const Regex listed = pool.any_of(std::move(literals));
  return intersect(pool, language, {listed, listed});
}

std::vector<std::string> quoted_spellings(std::string_view text) {
  std::vector<std::string> spellings;
  const std::string& quoted = spellings.emplace_back(base::json_quote(text));
  if (std::any_of(quoted.begin(), quoted.end(), [](unsigned char byte) { return byte >= 0x7F; })) {
    spellings.push_back(ascii_escaped(quoted));
  }
  return spellings;
}

Regex quoted_literal(RegexPool& pool, std::string_view text) {
  const std::vector<std::string> spellings = quoted_spellings(text);
  const Regex plain = pool.literal_bytes(spellings[0]);
  return spellings.size() == 1 ? plain : pool.any_of({plain, pool.literal_bytes(spellings[1])});
}

Regex scalar_lexeme(RegexPool& pool, const Shape& shape) {
  if (std::holds_alternative<NullShape>(shape)) return pool.literal("null");
  if (const auto* boolean = std::get_if<BooleanShape>(&shape)) return pool.literal(boolean->value ? "true" : "false");
  if (const auto* number = std::get_if<NumberShape>(&shape)) {
    const auto spell = [&](const Decimal& value) { return spellings_of(pool, value, wants_integer(*number)); };
    return number->values ? any_listed(pool, *number, spell) : numerals_of(pool, *number);
  }
  const auto& string = std::get<StringShape>(shape);
  if (string.values) return any_listed(pool, string, [&](auto value) { return quoted_literal(pool, value); });
  return pool.json_string(pool.trim(string.language.surely, string.min, string.max));
}

}  // namespace dunnock::constraint
