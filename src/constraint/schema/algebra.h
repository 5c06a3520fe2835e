#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "constraint/schema/shape.h"
#include "constraint/schema/terms.h"

namespace dunnock::constraint {

/// Where an exact result would be too large or is not well defined, whether to give too few values or too many.
enum class Rounding {
  inward,   ///< For generating: each value is valid.
  outward,  ///< For proving that there is no valid value.
};

/// Set operations on shapes.
class ShapeAlgebra {
 public:
  /// Whether a term is proven to have no value. It may always answer no.
  using EmptinessTest = std::function<bool(Term)>;

  ShapeAlgebra(RegexPool& pool, TermPool& terms, Rounding rounding, EmptinessTest is_empty_term)
      : pool_(pool), terms_(terms), rounding_(rounding), is_empty_term_(std::move(is_empty_term)) {}

  void unite(Shapes& shapes, Shapes more);
  /// Properties keep the order of `a`, and then of `b`.
  Shapes intersect(const Shapes& a, const Shapes& b);
  Shapes subtract(Shapes from, const Shapes& removed);
  /// Applies `shape` to the values of its own type, and leaves the others alone, as most keywords do.
  void restrict(Shapes& shapes, const Shape& shape);

  /// Whether a shape is proven to have no value.
  bool is_empty(const Shape& shape, const EmptinessTest& is_empty_term);
  bool is_empty(Term term) const { return is_empty_term_(term); }
  /// What the rules of `object` ask of a member with this name.
  Term rule_term(const ObjectShape& object, std::string_view name, bool& inexact);

 private:
  /// Of two shapes of the same type.
  Shape meet(const Shape& a, const Shape& b, bool& inexact);
  ArrayShape meet_arrays(const ArrayShape& a, const ArrayShape& b);
  ObjectShape meet_objects(const ObjectShape& a, const ObjectShape& b, bool& inexact);
  std::vector<Shape> subtract_one(std::vector<Shape> from, const Shape& removed, bool& inexact);

  RegexPool& pool_;
  TermPool& terms_;
  Rounding rounding_;
  EmptinessTest is_empty_term_;
};

}  // namespace dunnock::constraint
