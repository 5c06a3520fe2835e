#pragma once

#include <vector>

#include "constraint/schema/shape.h"
#include "constraint/schema/terms.h"

namespace dunnock::constraint {

/// The values of a shape's own type that it does not hold: one shape for each way to break it, the plainest first.
/// Nothing for null and the booleans, each of which is a type of one value here.
std::vector<Shape> violations_of(RegexPool& pool, TermPool& terms, const Shape& shape);

}  // namespace dunnock::constraint
