#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "constraint/interner.h"
#include "constraint/limits.h"
#include "constraint/regex/char_set.h"

namespace dunnock::constraint {

/// A regular language, as a number in a RegexPool.
using Regex = std::uint32_t;

inline constexpr Regex no_text = 0;
inline constexpr Regex empty_text = 1;
inline constexpr Regex any_char = 2;
inline constexpr Regex any_text = 3;

/// After any symbol from `first` to `last`, the rest of the text must match `target`.
struct Edge {
  std::uint32_t first = 0;
  std::uint32_t last = 0;
  Regex target = no_text;
};

/// Regular expressions with intersection and complement, each stored once. An expression is also a state of an
/// automaton that is built as it is walked: its edges lead to its Brzozowski derivatives.
///
/// Symbols are characters, until `utf8` or `json_string` spells them as bytes. ASCII serves as either.
///
/// An expression is *trim* if every edge from it leads on to a match. Only `all_of`, `complement` and `multiple_of`
/// give expressions that are not, and `trim` repairs those.
class RegexPool {
 public:
  RegexPool();

  Regex one_of(const CharSet& set);
  Regex range(std::uint32_t first, std::uint32_t last) { return one_of(CharSet{{first, last}}); }
  /// The characters of valid UTF-8.
  Regex literal(std::string_view text);
  Regex literal_bytes(std::string_view bytes);
  Regex concat(Regex head, Regex tail);
  Regex sequence(const std::vector<Regex>& parts);
  Regex any_of(std::vector<Regex> choices);
  Regex all_of(std::vector<Regex> conditions);
  Regex complement(Regex regex);
  /// Counts are kept as numbers, so large ones cost nothing.
  Regex repeat(Regex body, std::uint32_t min, std::uint32_t max);
  Regex optional(Regex body) { return repeat(body, 0, 1); }
  /// Signs, digits and points that, if they form a number, form a multiple of `modulus` / 10^`places`.
  Regex multiple_of(std::uint32_t modulus, std::uint32_t places);

  /// The texts of `regex` that have from `min` to `max` symbols, as a trim expression: `no_text` if there are none.
  Regex trim(Regex regex, std::uint32_t min = 0, std::uint32_t max = unbounded);

  /// The bytes of a trim expression's texts.
  Regex utf8(Regex regex);
  /// The same as JSON strings, with quotes and escapes.
  Regex json_string(Regex regex);

  /// Matches what `lexeme` does, and stays known as that lexeme through `any_of` and along edges.
  Regex tagged(Regex lexeme) { return tag(lexeme, lexeme); }
  /// The lexemes that have matched in a state which was reached from tagged ones.
  std::vector<Regex> matched_lexemes(Regex state);
  /// Whether such a state is on its way through any of these lexemes.
  bool is_within(Regex state, std::span<const Regex> lexemes) const;

  /// A trim expression that no text of up to `horizon` symbols can tell from `regex`, and that is the same for most
  /// values of its counts. So the states along a long repetition share one mask.
  Regex without_far_counts(Regex regex, std::uint32_t horizon) {
    return nodes_[regex].has_long_count ? forget_counts(regex, horizon) : regex;
  }

  /// Ascending, and none to `no_text`. The view stays valid as the pool grows.
  std::span<const Edge> edges(Regex regex);
  Regex after(Regex regex, std::uint32_t symbol);
  bool matches(Regex regex, std::string_view utf8_text);

  bool matches_empty(Regex regex) const { return nodes_[regex].matches_empty; }
  /// Whether a match may be longer than nothing.
  bool can_continue(Regex regex) const { return nodes_[regex].longest > 0; }
  /// Any text of up to this many `CharSet::plain` characters can be continued to a match. Longer ones may be too.
  std::uint32_t open_for(Regex regex) const { return nodes_[regex].open_for; }
  std::size_t depth(Regex regex) const { return nodes_[regex].depth; }
  std::size_t size() const { return nodes_.size(); }
  Budget& budget() { return budget_; }

 private:
  /// An expression's key is its kind followed by these operands.
  enum Kind : std::uint32_t {
    set_kind,         ///< the first and last of each range
    literal_kind,     ///< text, offset
    concat_kind,      ///< head, tail
    any_of_kind,      ///< choices
    all_of_kind,      ///< conditions
    complement_kind,  ///< regex
    repeat_kind,      ///< body, min, max
    multiple_kind,    ///< modulus, remainder, places left, whether past the point
    trim_kind,        ///< regex, min, max
    utf8_kind,        ///< regex
    quoted_kind,      ///< regex, to be followed by the closing quote
    tag_kind,         ///< regex, lexeme
  };

  /// Shorter counts are not worth forgetting, since tokens can be as long.
  static constexpr bool is_long(std::uint32_t count) { return count >= 64 && count != unbounded; }

  struct Facts {
    std::uint32_t shortest = 0;  ///< Exact for a trim expression over characters.
    std::uint32_t longest = 0;   ///< An upper bound.
    std::uint32_t open_for = 0;
    std::uint32_t farthest = 0;  ///< For a trim expression, an upper bound on the `shortest` of its derivatives.
    std::uint16_t depth = 0;     ///< How far `edges` recurses.
    bool matches_empty = false;
    bool is_trim = true;
    bool is_word_list = false;
    bool has_long_count = false;
  };

  struct Node : Facts {
    bool has_edges = false;
    std::vector<Edge> edges = {};
  };

  // regex.cpp
  Regex add(std::span<const std::uint32_t> key, const Facts& facts);
  Regex add(std::initializer_list<std::uint32_t> key, const Facts& facts) {
    return add(std::span(key.begin(), key.size()), facts);
  }
  Kind kind(Regex regex) const { return static_cast<Kind>(keys_[regex][0]); }
  std::uint32_t operand(Regex regex, std::size_t index) const { return keys_[regex][1 + index]; }
  Words operands(Regex regex) const;
  void flatten(Kind wanted, std::vector<Regex>& parts, Regex neutral);
  Facts wrapper_facts(Regex inner) const;
  Regex suffix(std::uint32_t text, std::uint32_t offset);
  Regex remainder(std::uint32_t modulus, std::uint32_t value, std::uint32_t places, bool past_point);
  Regex tag(Regex regex, Regex lexeme);

  // derivatives.cpp
  void add_edges(Regex regex);
  void add_edges_from_below(Regex regex);
  std::vector<Edge> derive(Regex regex);
  template <class Wrap>
  std::vector<Edge> map_edges(Regex regex, Wrap wrap);
  std::vector<Edge> overlay(std::vector<Edge> edges, std::size_t conditions);
  std::vector<Edge> overlay_operands(Regex regex, bool need_all);
  std::vector<Edge> concat_edges(Regex head, Regex tail);
  std::vector<Edge> complement_edges(Regex inner);
  std::vector<Edge> multiple_edges(Regex regex);

  // trim.cpp
  std::uint32_t shortest(Regex regex);
  std::uint32_t shortest(Regex regex, std::uint32_t min);
  std::optional<std::uint32_t> known_shortest(Regex regex, std::uint32_t min);
  void explore(Regex start);

  // horizon.cpp
  /// Whether it is of a kind that edges make anew as a tail. Following other tails could recurse without bound.
  bool counts_down(Regex tail) const {
    return kind(tail) == repeat_kind || kind(tail) == utf8_kind || kind(tail) == quoted_kind;
  }
  Regex forget_counts(Regex regex, std::uint32_t horizon);
  Regex rebuilt_without_counts(Regex regex, std::uint32_t horizon);

  // spelling.cpp
  Regex spelled(Kind how, Regex regex);
  std::vector<Edge> spelled_edges(Kind how, Regex inner);
  Regex spelled_char(Kind how, const CharSet& set);

  Interner keys_;
  Interner texts_;
  std::vector<Node> nodes_;
  std::unordered_map<std::uint64_t, std::uint32_t> shortest_;  ///< By expression and least length.
  std::unordered_map<std::uint64_t, Regex> spelled_chars_;     ///< By kind and set.
  std::unordered_map<std::uint64_t, Regex> without_counts_;    ///< By expression and horizon.
  std::uint32_t farthest_explored_ = 0;  ///< What `farthest` is to trim expressions, for all others that were trimmed.
  Budget budget_{compile_steps};
};

}  // namespace dunnock::constraint
