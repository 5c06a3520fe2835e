#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/json.h"
#include "constraint/interner.h"
#include "constraint/schema/shape.h"

namespace dunnock::constraint {

/// Formulas over the places of a schema document, each stored once. There are only so many, however schemas recurse.
class TermPool {
 public:
  enum Kind : std::uint32_t {
    all_kind,       ///< What all the parts allow.
    not_kind,       ///< What its one part forbids.
    schema_kind,    ///< What the schema at its place allows.
    constant_kind,  ///< The value at its place.
  };

  explicit TermPool(Budget& budget);

  Term schema(const base::Json& place);
  Term constant(const base::Json& place) { return leaf(constant_kind, place); }
  Term both(Term a, Term b);
  Term negation(Term term);

  Kind kind(Term term) const { return static_cast<Kind>(keys_[term][0]); }
  std::vector<Term> parts(Term term) const;
  /// The place of a schema or constant, and for a formula that of its first part.
  base::Json place(Term term) const;

 private:
  Term leaf(Kind kind, const base::Json& place);

  Budget& budget_;
  Interner keys_;
  std::vector<base::Json> places_;
  std::unordered_map<const void*, std::uint32_t> place_numbers_;
};

}  // namespace dunnock::constraint
