#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/tools/notation.h"
#include "constraint/regex/pattern.h"
#include "constraint/schema/value_writer.h"

namespace dunnock::chat {

using constraint::Place;
using constraint::Regex;
using constraint::Symbol;
using constraint::Term;

/// Builds the rules for the calls of one tool, from left to right.
class CallGrammar {
 public:
  /// The spellings of a string. It gets the key, where the schema names one.
  using StringRule = std::function<Regex(const constraint::StringShape&, std::optional<std::string_view> key)>;

  CallGrammar(constraint::Grammar& rules, const Notation& its_notation, const Tool& its_tool, Place start);

  /// Returns the place after the call.
  Place build();

  void append(std::initializer_list<Symbol> symbols);
  /// The name and the arguments, in `frame`.
  void append_call(const Frame& frame, StringRule string);
  void append_json_arguments();
  const constraint::Punctuation& json_punctuation() const { return json_.punctuation; }

  Regex text(std::string_view bytes) { return pool.literal_bytes(bytes); }
  /// Turns a pattern of characters, as those below are, into a symbol.
  Regex framed(std::string_view before, Regex inner, std::string_view after);
  /// Throws if `name` cannot stand without quotes.
  Regex bare_name(std::string_view name, std::string_view ends = name_ends);
  /// The strings of `shape` that are also in `writable`.
  Regex strings_of(const constraint::StringShape& shape, Regex writable);
  /// The same for a notation with no escapes, where a string cannot be in `unwritable`.
  Regex verbatim(const constraint::StringShape& shape, Regex unwritable);

  constraint::Grammar& grammar;
  constraint::RegexPool& pool;
  const Notation& notation;
  const Tool& tool;

 private:
  using Value = std::pair<Term, std::optional<std::string_view>>;

  std::vector<constraint::ObjectShape> argument_shapes();
  /// The symbol for the values that a part of the schema allows.
  Symbol value(Term term, std::optional<std::string_view> key = {});
  void write_value(std::optional<std::string_view> key, Place start);
  void link_items(const constraint::ArrayShape& shape, Place from, Place to);
  void link_members(const constraint::ObjectShape& shape, Place from, Place to);
  Term other_members(const constraint::ObjectShape& shape);
  [[noreturn]] void refuse(std::string_view what) const;

  constraint::ValueWriter json_;
  Term term_;   ///< The part of the schema that is being written.
  Place last_;  ///< After all that has been appended.
  Frame frame_;
  StringRule string_;
  constraint::PlaceMap<Value> starts_{grammar};
};

}  // namespace dunnock::chat
