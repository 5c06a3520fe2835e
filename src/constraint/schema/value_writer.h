#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "constraint/grammar.h"
#include "constraint/schema/normalizer.h"
#include "constraint/schema/tidier.h"
#include "dunnock/constraints.h"

namespace dunnock::constraint {

/// The lexemes between values. Each gap of whitespace belongs to just one of them, which is what bounds it.
struct Punctuation {
  struct Brackets {
    Regex open = no_text;
    Regex close = no_text;
    Regex close_empty = no_text;
  };

  Punctuation(RegexPool& pool, std::uint32_t max_whitespace);

  Brackets array;
  Brackets object;
  Regex comma = no_text;
  Regex colon = no_text;
};

/// A place for each key, made when it is first asked for. Keys may lead to each other in cycles.
template <class Key>
class PlaceMap {
 public:
  /// The places lie in the rule of `sibling`. Without one, each is the start of a new rule.
  explicit PlaceMap(Grammar& grammar, std::optional<Place> sibling = {}) : grammar_(grammar), sibling_(sibling) {}

  Place operator[](const Key& key) {
    const auto [entry, is_new] = places_.try_emplace(key);
    if (is_new) {
      entry->second = sibling_ ? grammar_.add_place(*sibling_) : start_of(grammar_.add_rule());
      unvisited_.push_back(&*entry);
    }
    return entry->second;
  }

  /// Visits each key and its place once, also those that the visits add.
  template <class Visit>
  void visit_all(const Visit& visit) {
    while (!unvisited_.empty()) {
      const auto* entry = unvisited_.back();
      unvisited_.pop_back();
      visit(entry->first, entry->second);
    }
  }

 private:
  Grammar& grammar_;
  std::optional<Place> sibling_;
  std::map<Key, Place> places_;
  std::vector<const std::pair<const Key, Place>*> unvisited_;
};

/// Writes the rules for the values of one schema, and of the terms within it.
class ValueWriter {
 public:
  ValueWriter(Grammar& grammar, SchemaDocument document, const JsonSchemaOptions& options);

  const base::Json& schema() const { return document_.root(); }
  /// The values of a term that may be written.
  std::vector<Shape> shapes_of(Term term);
  /// The symbol for a term's values. Its rules are written by `finish`.
  Symbol value(Term term);
  void finish();
  bool is_tidy() const { return tidier_.has_value(); }

  Grammar& grammar;
  RegexPool& pool;
  TermPool terms;
  const Punctuation punctuation;

 private:
  void write_rule(Term term, Place start);

  SchemaDocument document_;
  Normalizer prover_;
  Normalizer normalizer_;
  std::optional<Tidier> tidier_;
  PlaceMap<Term> starts_{grammar};
};

/// Adds rules for the JSON texts that are valid under `schema`, and returns their root.
Symbol add_json_schema(Grammar& grammar, std::string_view schema, const JsonSchemaOptions& options);

/// Each links `from` to `to` by the JSON of a shape's values.
void write_array(ValueWriter& writer, const ArrayShape& shape, Place from, Place to);
void write_set(ValueWriter& writer, const ArrayShape& shape, Place from, Place to);
void write_object(ValueWriter& writer, const ObjectShape& shape, Place from, Place to);

/// How an array is spelled.
struct ArrayStyle {
  Punctuation::Brackets brackets = {};
  Regex comma = no_text;
  std::function<Symbol(Term)> item = {};
};

/// Links `from` to `to` by a shape's values in any style. Their items may repeat.
void write_items(ValueWriter& writer, const ArrayShape& shape, const ArrayStyle& style, Place from, Place to);

}  // namespace dunnock::constraint
