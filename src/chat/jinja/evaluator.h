#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "chat/jinja/syntax.h"

namespace dunnock::chat::jinja {

/// The variables of a template, of one turn of a loop, or of one call of a macro. The names belong to the syntax tree.
struct Scope {
  std::shared_ptr<const Scope> outer = {};
  std::map<std::string_view, Value> variables = {};
};

/// Computes expressions in a scope.
class Evaluator {
 public:
  explicit Evaluator(const Scope& scope) : scope_(scope) {}

  Value operator()(const Expression& expression) const;

  /// The arguments of a call, filter or test.
  Arguments arguments(const Expression& call) const;

 private:
  Value variable(std::string_view name) const;
  Items each(const Expression& expression) const;
  Value dict(const Expression& expression) const;
  Value look_into(const Expression& expression) const;
  Value invoke(const Expression& expression) const;
  Value first_that_is(bool truth, const Expression& expression) const;
  Value chain(const Expression& expression) const;
  Value comparison(const Expression& expression) const;
  Value unary(const Expression& expression) const;
  Value collect(const Expression& expression) const;

  const Scope& scope_;
};

}  // namespace dunnock::chat::jinja
