#pragma once

#include <unordered_map>

#include "constraint/schema/normalizer.h"

namespace dunnock::constraint {

/// Narrows shapes to the values that a schema's author expects: no keys that the schema does not name, and no endless
/// numbers. It works on the normal form, where every keyword has had its say, and never takes a shape's last value.
class Tidier {
 public:
  Tidier(RegexPool& pool, Normalizer& normalizer) : pool_(pool), normalizer_(normalizer) {}

  void tidy(Shape& shape);

 private:
  void close(ObjectShape& object);
  void shorten(NumberShape& number);
  /// Each may answer no where it cannot tell.
  bool surely_has_value(Term term, int depth);
  bool surely_has_value(const Shape& shape, int depth);

  RegexPool& pool_;
  Normalizer& normalizer_;
  std::unordered_map<Term, bool> has_value_;
};

}  // namespace dunnock::constraint
