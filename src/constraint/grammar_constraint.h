#pragma once

#include <memory>

#include "constraint/grammar.h"
#include "dunnock/constraint.h"

namespace dunnock::constraint {

/// The constraint for a finished grammar. With `is_json`, forced text runs on through the likely whitespace.
/// Following a text may take `steps`.
std::shared_ptr<const Constraint> make_constraint(Grammar grammar, bool is_json, std::size_t steps = matching_steps);

}  // namespace dunnock::constraint
