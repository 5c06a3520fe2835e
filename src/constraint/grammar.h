#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "constraint/limits.h"
#include "constraint/regex/regex.h"

namespace dunnock::constraint {

/// A lexeme, which is a trim Regex over bytes, or a rule. `empty_text` is a free step and `no_text` an impossible one.
using Symbol = std::uint32_t;
/// A place in a rule.
using Place = std::uint32_t;

inline constexpr Symbol rule_bit = 1U << 31;

constexpr bool is_rule(Symbol symbol) { return (symbol & rule_bit) != 0; }
constexpr Place start_of(Symbol rule) { return rule & ~rule_bit; }

/// A context-free grammar in which each rule is an automaton over symbols. Lexemes may overlap in any way: the
/// language is what the rules spell, with no longest match or priority.
class Grammar {
 public:
  struct Step {
    Symbol symbol = no_text;
    Place to = 0;
  };

  struct PlaceInfo {
    Symbol rule = 0;
    std::vector<Step> steps = {};
    bool is_final = false;
    bool may_be_empty = false;  ///< Whether the rule can end from here without any text.
    /// A repetition is a rule of one place. It ends only after `min` steps, and takes at most `max`.
    std::uint32_t min = 0;
    std::uint32_t max = unbounded;
  };

  RegexPool& regexes() { return regexes_; }

  Symbol add_rule();
  /// A new place in the same rule as `sibling`.
  Place add_place(Place sibling);
  void link(Place from, Symbol symbol, Place to);
  /// Links `from` to a new place, which it returns.
  Place extend(Place from, Symbol symbol);
  void set_final(Place place) { places_[place].is_final = true; }
  Symbol repeat(Symbol body, std::uint32_t min, std::uint32_t max);

  /// A lexeme that spells the same, and that DistinctEntries can tell from it.
  Symbol distinct(Regex lexeme);
  std::span<const Symbol> distinct_lexemes() const { return distinct_lexemes_; }

  /// Ends the building, and drops every step that cannot lead to a sentence. Returns whether there is a sentence.
  bool finish(Symbol root);

  const PlaceInfo& operator[](Place place) const { return places_[place]; }
  std::size_t size() const { return places_.size(); }
  bool may_be_empty(Symbol symbol) const {
    return is_rule(symbol) ? places_[start_of(symbol)].may_be_empty : regexes_.matches_empty(symbol);
  }
  /// The places before and after a whole sentence.
  Place start() const { return start_; }
  Place end() const { return end_; }

 private:
  std::vector<bool> places_that_can_end(bool without_text) const;

  RegexPool regexes_;
  std::vector<PlaceInfo> places_;
  std::vector<Symbol> distinct_lexemes_;
  Place start_ = 0;
  Place end_ = 0;
};

}  // namespace dunnock::constraint
