#pragma once

#include <optional>
#include <unordered_map>

#include "constraint/schema/algebra.h"
#include "constraint/schema/document.h"
#include "constraint/schema/keywords.h"

namespace dunnock::constraint {

/// Brings terms into their normal form, by resolving references and the keywords that combine schemas.
///
/// Keeping that form small takes proofs that the members of a shape have no value, and in a recursive schema those
/// members may be the very term at hand. So the proofs come from a second, coarser normalizer, which rounds outward and
/// never looks at members.
class Normalizer {
 public:
  /// With a `prover` this is the exact one, which rounds inward.
  Normalizer(RegexPool& pool, TermPool& terms, SchemaDocument& document, Normalizer* prover);
  Normalizer(const Normalizer&) = delete;
  Normalizer& operator=(const Normalizer&) = delete;

  /// The reference stays valid.
  const Shapes& shapes_of(Term term);

 private:
  bool proves_empty(Term term, int depth);
  Shapes normalize(Term term);
  Shapes normalize_schema(const base::Json& schema);
  const Shapes& shapes_at(const base::Json& schema) { return shapes_of(terms_.schema(schema)); }
  Shapes combine(Shapes shapes, std::string_view keyword, const base::Json& value, bool comes_first);
  Shapes meet(const Shapes& own, const Shapes& other, bool other_first);
  Shapes exactly_one(const Shapes& shapes, const base::Json& branches, bool comes_first);
  Shapes conditional(Shapes shapes, const base::Json& schema);
  Shapes dependent(Shapes shapes, const base::Json& dependencies);

  RegexPool& pool_;
  TermPool& terms_;
  SchemaDocument& document_;
  ShapeAlgebra algebra_;
  KeywordReader keywords_;
  std::unordered_map<Term, std::optional<Shapes>> shapes_;  ///< Nothing while a term is being normalized.
  std::unordered_map<Term, bool> proven_empty_;
  std::size_t depth_ = 0;
};

/// Runs `action`, and names `place` if it is too complex.
template <class Action>
auto at_place(const base::Json& place, const Action& action) {
  try {
    return action();
  } catch (const TooComplex&) {
    place.reject("this is too large or complex to enforce", ErrorKind::unsupported);
  }
}

}  // namespace dunnock::constraint
