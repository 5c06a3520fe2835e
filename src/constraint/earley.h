#pragma once

#include <compare>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "constraint/grammar.h"
#include "constraint/interner.h"

namespace dunnock::constraint {

/// An Earley set: all that the parser knows between two lexemes.
using Row = std::uint32_t;

/// An Earley parser whose rows are stored once by content, and not by their position in a text. A row is thus a whole
/// parser state in one number, and a row that comes round again, as in a list, brings its known successors along.
class EarleyParser {
 public:
  explicit EarleyParser(Grammar& grammar);

  static constexpr Row first_row = 0;

  /// The row after the lexemes that have matched in `lexer_state`.
  Row scan(Row row, Regex lexer_state);
  /// The lexer's state before the lexemes that may come next.
  Regex lexer_start(Row row) const { return rows_[row].lexer_start; }
  bool accepts(Row row) const { return rows_[row].accepts; }

 private:
  /// As an origin: the row that holds the item.
  static constexpr Row this_row = UINT32_MAX;

  struct Item {
    Place place = 0;
    std::uint32_t count = 0;  ///< The steps that a repetition has taken.
    Row origin = this_row;    ///< Where the place's rule began.

    auto operator<=>(const Item&) const = default;
  };

  /// Once `symbol` has matched, parsing goes on at `then`.
  struct Expectation {
    Symbol symbol = no_text;
    Item then = {};

    auto operator<=>(const Expectation&) const = default;
  };

  struct RowInfo {
    std::vector<Expectation> expectations = {};  ///< Ascending.
    Regex lexer_start = no_text;
    bool accepts = false;
  };

  template <class Visit>
  void for_each_resumption(Row row, Symbol symbol, Visit visit) const;
  void add(const Item& item);
  void expect(Symbol symbol, const Item& then);
  void process(Item item);
  void begin_row();
  Row finish_row();

  Grammar& grammar_;
  Budget& budget_;
  Interner contents_;
  std::vector<RowInfo> rows_;
  std::unordered_map<std::uint64_t, Row> scans_;

  // The row being built.
  std::vector<Item> items_;
  std::vector<std::uint32_t> first_at_place_;  ///< Indexes of items, counted from 1.
  Interner later_items_;                       ///< Those that share a place with an earlier one, which is rare.
  std::vector<Expectation> expectations_;
};

}  // namespace dunnock::constraint
