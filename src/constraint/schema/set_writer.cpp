// An array with uniqueItems. Its rules allow repeats, and mark its punctuation so that DistinctEntries keeps them out.

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "constraint/regex/pattern.h"
#include "constraint/schema/scalars.h"
#include "constraint/schema/value_writer.h"

namespace dunnock::constraint {
namespace {

/// How many texts a trim expression has, or `enough` if at least that many.
std::uint64_t count_texts(RegexPool& pool, Regex regex, std::uint64_t enough) {
  std::uint64_t ended = 0;
  // How many starts of one length lead to each state. Every one of them leads on to a text of its own.
  for (std::map<Regex, std::uint64_t> starts = {{regex, 1}}; !starts.empty();) {
    std::map<Regex, std::uint64_t> longer;
    std::uint64_t going_on = 0;
    for (const auto& [state, count] : starts) {
      if (pool.matches_empty(state)) ended += count;
      pool.budget().spend(4 * (1 + pool.edges(state).size()));
      for (const Edge& edge : pool.edges(state)) {
        const std::uint64_t more = count * (edge.last - edge.first + 1);
        longer[edge.target] += more;
        going_on += more;
      }
      if (ended + going_on >= enough) return enough;
    }
    starts = std::move(longer);
  }
  return ended;
}

/// One spelling for each number, with so few digits in a fraction that no two are read as the same double.
Regex single_spellings(RegexPool& pool, NumberShape shape) {
  if (shape.values) return any_listed(pool, shape, [&](const Decimal& value) { return pool.literal(value.text()); });
  const Regex plain = whole_match(pool, R"(0|-?[1-9]\d*|-?(?=.{0,16}$)\d+\.\d*[1-9])");
  const Regex numerals = pool.trim(pool.all_of({scalar_lexeme(pool, shape), plain}));
  if (numerals != no_text) return numerals;
  // A tidy shape may spell its large numbers only with exponents.
  shape.multiple_of.push_back(Decimal::parse("1"));
  return pool.trim(pool.all_of({scalar_lexeme(pool, shape), plain}));
}

/// The strings of a shape as characters, where each has one spelling.
Regex characters_of(RegexPool& pool, const StringShape& shape) {
  if (!shape.values) return pool.trim(shape.language.surely, shape.min, shape.max);
  return any_listed(pool, shape, [&](std::string_view value) { return pool.literal(value); });
}

/// The lexeme for an item, or `no_text` if the items have too few values to fill the array.
Regex item_lexeme(ValueWriter& writer, const ArrayShape& array) {
  RegexPool& pool = writer.pool;
  std::vector<Regex> words;
  std::vector<Regex> strings;
  std::vector<Regex> lexemes;
  for (const Shape& shape : writer.shapes_of(array.rest)) {
    if (std::holds_alternative<ArrayShape>(shape) || std::holds_alternative<ObjectShape>(shape)) {
      array.unique->reject("uniqueItems cannot be enforced where an item may be an array or an object",
                           ErrorKind::unsupported);
    }
    const auto* number = std::get_if<NumberShape>(&shape);
    lexemes.push_back(number != nullptr ? single_spellings(pool, *number) : scalar_lexeme(pool, shape));
    if (const auto* string = std::get_if<StringShape>(&shape)) {
      strings.push_back(characters_of(pool, *string));
    } else {
      words.push_back(lexemes.back());
    }
  }
  const std::uint64_t values = count_texts(pool, pool.any_of(std::move(words)), array.min) +
                               count_texts(pool, pool.any_of(std::move(strings)), array.min);
  return values < array.min ? no_text : pool.any_of(std::move(lexemes));
}

}  // namespace

void write_set(ValueWriter& writer, const ArrayShape& shape, Place from, Place to) {
  if (!shape.prefix.empty() || !shape.contains.empty()) {
    shape.unique->reject("uniqueItems cannot be enforced beside a tuple or contains", ErrorKind::unsupported);
  }
  if (shape.min > shape.max) return;
  Grammar& grammar = writer.grammar;
  const auto& [open, close, close_empty] = writer.punctuation.array;
  const Regex item = item_lexeme(writer, shape);
  const ArrayStyle marked = {.brackets = {grammar.distinct(open), grammar.distinct(close), close_empty},
                             .comma = grammar.distinct(writer.punctuation.comma),
                             .item = [item](Term /*rest*/) { return item; }};
  write_items(writer, shape, marked, from, to);
}

}  // namespace dunnock::constraint
