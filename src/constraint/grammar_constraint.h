#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "constraint/grammar.h"
#include "dunnock/constraint.h"

namespace dunnock::constraint {

/// The constraint for a finished grammar. With `is_json`, forced text runs on through the likely whitespace.
/// Following a text may take `steps`. With `ends_loops`, a string that is stuck in a StringLoop has to end if it can.
std::shared_ptr<const Constraint> make_constraint(Grammar grammar, bool is_json, std::size_t steps = matching_steps,
                                                  bool ends_loops = false);

/// Moves a state of such a constraint past `bytes`, which need be no token. Returns false, and changes nothing, if they
/// are not allowed.
bool read_bytes(ConstraintState& state, std::string_view bytes);

struct Source {
  std::string_view name = {};  ///< What errors call it.
  std::string_view text = {};
  int variant = 0;  ///< Whatever else the grammar depends on.
  bool is_json = false;
  bool ends_loops = false;
};

/// The constraint for the grammar whose root `build` returns, or a recent one for the same source.
std::shared_ptr<const Constraint> compile(const Source& source, const std::function<Symbol(Grammar&)>& build);

}  // namespace dunnock::constraint
