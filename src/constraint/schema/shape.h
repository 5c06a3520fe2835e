#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/json.h"
#include "constraint/regex/regex.h"
#include "constraint/schema/decimal.h"

// A schema is brought into a normal form: a union of shapes, each a set of values of one JSON type. Shapes name the
// schemas of their members by terms, which are brought into that form only when they are needed. So schemas may
// recurse.

namespace dunnock::constraint {

/// A set of JSON values, as a number in a TermPool.
using Term = std::uint32_t;

inline constexpr Term any_value = 0;
inline constexpr Term no_value = 1;

/// A set of strings on whose edge validators differ. Text is generated from `surely`, and kept clear of `maybe`.
struct Language {
  Regex surely = any_text;
  Regex maybe = any_text;

  bool operator==(const Language&) const = default;
};

inline Language intersect(RegexPool& pool, Language a, Language b) {
  return {pool.all_of({a.surely, b.surely}), pool.all_of({a.maybe, b.maybe})};
}
inline Language unite(RegexPool& pool, Language a, Language b) {
  return {pool.any_of({a.surely, b.surely}), pool.any_of({a.maybe, b.maybe})};
}
inline Language complement(RegexPool& pool, Language language) {
  return {pool.complement(language.maybe), pool.complement(language.surely)};
}

/// Ascending, and shared since enums may be long. Null means that any value will do.
template <class T>
using ValueList = std::shared_ptr<const std::vector<T>>;

/// The steps of a Budget that it takes to compare or copy a listed value.
inline std::size_t comparing_steps(std::string_view value) { return 1 + value.size() / 16; }
inline std::size_t comparing_steps(const Decimal& value) { return comparing_steps(value.digits); }

struct NullShape {};

struct BooleanShape {
  bool value = false;
};

struct NumberShape {
  struct Bound {
    Decimal value = {};
    bool exclusive = false;
  };

  /// The machine integer that a format such as int32 names. It is no part of validity, so only tidying reads it.
  struct Storage {
    std::uint8_t bits = 0;  ///< Without the sign. 0 if no format names one.
    bool is_signed = true;
  };

  std::optional<Bound> low = {};
  std::optional<Bound> high = {};
  std::vector<Decimal> multiple_of = {};      ///< An integer is a multiple of 1.
  std::vector<Decimal> not_multiple_of = {};  ///< Ascending.
  ValueList<Decimal> values = {};
  std::optional<base::Json> step_keyword = {};  ///< A `multipleOf` that applies.
  Storage storage = {};
  bool tidy = false;  ///< Whether its numerals are kept short.
};

struct StringShape {
  Language language = {};
  std::uint32_t min = 0;
  std::uint32_t max = unbounded;
  ValueList<std::string_view> values = {};
};

struct ArrayShape {
  /// From `min` to `max` of the items at index `from` and later match `term`.
  struct Contains {
    Term term = any_value;
    std::uint32_t from = 0;
    std::uint32_t min = 1;
    std::uint32_t max = unbounded;
  };

  std::vector<Term> prefix = {};
  Term rest = any_value;
  std::uint32_t min = 0;
  std::uint32_t max = unbounded;
  std::vector<Contains> contains = {};
  std::optional<base::Json> unique = {};  ///< The keyword that asks for distinct items.

  Term item(std::size_t index) const { return index < prefix.size() ? prefix[index] : rest; }
};

struct ObjectShape {
  struct Property {
    std::string_view name = {};
    Term term = any_value;  ///< All that applies to it, the rules included.
    bool required = false;
    bool listed = false;  ///< Whether it stands in a `properties`, which gives it a place in the order.
  };

  struct Members {
    Language names = {};
    Term term = any_value;
  };

  std::vector<Property> properties = {};  ///< The listed ones first.
  std::vector<Members> rules = {};        ///< Every other member with one of these names matches the term.
  std::vector<Members> witnesses = {};    ///< Some member with one of these names matches the term.
  std::uint32_t min = 0;
  std::uint32_t max = unbounded;
  std::optional<base::Json> min_keyword = {};
  bool speaks_of_others = false;                 ///< Whether any keyword does, be it only to allow them all.
  std::vector<std::string_view> mentioned = {};  ///< By dependencies, where those ask nothing of them.
};

using Shape = std::variant<NullShape, BooleanShape, NumberShape, StringShape, ArrayShape, ObjectShape>;

/// The steps of a Budget that it takes to keep a shape, apart from its lists.
inline constexpr std::size_t kept_shape_steps = sizeof(Shape) / 16;

struct Shapes {
  std::vector<Shape> list = {};
  /// Whether the union errs, in the direction that its ShapeAlgebra allows. It cannot then be negated.
  bool inexact = false;
};

inline Shapes all_shapes() {
  return {{NullShape(), BooleanShape{false}, BooleanShape{true}, NumberShape(), StringShape(), ArrayShape(),
           ObjectShape()}};
}

}  // namespace dunnock::constraint
