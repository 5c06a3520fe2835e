#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/constraint.h"

/// The built-in constraints. Each function compiles its argument at once and throws an Error that names the place of a
/// fault: `invalid_argument` for what is malformed or matches nothing, `unsupported` for what cannot be enforced.
/// Recently compiled constraints are cached. Constrained text is valid UTF-8 and holds no control token.
///
///     auto answer = dunnock::choice_constraint({"yes", "no"});
///     auto person = dunnock::json_schema_constraint(R"({"type": "object", "required": ["name"]})");

namespace dunnock {

/// The text is exactly one of `choices`.
std::shared_ptr<const Constraint> choice_constraint(const std::vector<std::string>& choices);

/// The whole text matches `pattern`, an ECMAScript regular expression.
std::shared_ptr<const Constraint> regex_constraint(std::string_view pattern);

/// The text is a sentence of `grammar`, in GBNF, starting from its rule `root`.
std::shared_ptr<const Constraint> grammar_constraint(std::string_view grammar);

struct JsonSchemaOptions {
  /// Between two JSON tokens there may be one line break and then this many spaces or tabs. With 0 there is neither.
  int max_whitespace = 40;
  /// Keeps to the tidy part of the valid language: no keys that the schema does not name, and no endless numbers.
  bool tidy = true;
};

/// The text is one JSON value that is valid under `schema`, given as JSON text. No whitespace comes before or after the
/// value. The schema `{}` allows any value, and `{"type": "object"}` any object.
std::shared_ptr<const Constraint> json_schema_constraint(std::string_view schema,
                                                         const JsonSchemaOptions& options = {});

}  // namespace dunnock
