#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "chat/jinja/operators.h"
#include "chat/jinja/value.h"

namespace dunnock::chat::jinja {

/// Beside each kind: its operands. The name of a variable, attribute, filter, test or keyword is the `value`.
enum class ExpressionKind : std::uint8_t {
  constant,
  variable,
  list,         ///< the items
  tuple,        ///< the items
  dict,         ///< keys and values in turn
  attribute,    ///< subject
  item,         ///< subject, key
  slice,        ///< subject, start, stop, step
  call,         ///< function, arguments
  filter,       ///< subject, arguments
  test,         ///< subject, arguments
  keyword,      ///< the value of a named argument
  spread,       ///< `*list` among arguments
  spread_dict,  ///< `**dict` among arguments
  sign,         ///< the number after a `+` or `-`
  negation,     ///< what follows `not`
  both,         ///< left and right of `and`
  either,       ///< left and right of `or`
  chain,        ///< the first operand, then links, which apply from left to right
  comparison,   ///< the first operand, then links, which must all hold
  link,         ///< what is right of `op`
  concat,       ///< the parts between `~`
  conditional,  ///< condition, value, value otherwise
};

struct Expression {
  ExpressionKind kind = ExpressionKind::constant;
  Operator op = Operator::add;
  std::size_t height = 0;
  Value value = {};
  std::vector<Expression> operands = {};
};

/// Beside each kind: its expressions, and after a semicolon its bodies.
enum class StatementKind : std::uint8_t {
  print,    ///< value
  branch,   ///< the conditions; one body for each, and maybe one for `else`
  loop,     ///< target, sequence, condition; body, else
  assign,   ///< target, value
  capture,  ///< filters of `captured_name`, and a target unless it prints; body
  macro,    ///< name, parameters as variables or keywords; body
  call,     ///< call, the parameters of the body; body
  scope,    ///< targets and values in turn; body
  break_out,
  skip_on,
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  StatementKind kind = StatementKind::print;
  std::size_t line = 0;
  std::vector<Expression> expressions = {};
  std::vector<Body> bodies = {};
  bool recursive = false;  ///< Of a loop.
  // Whether a macro's body mentions these. Only then does it take such arguments.
  bool uses_varargs = false;
  bool uses_kwargs = false;
};

/// The variable that holds the text of a block while its filters run. No template can spell it.
inline constexpr const char* captured_name = "(block)";

Body parse(std::string_view source);

/// Several threads may render one template at the same time.
Text render(const Body& body, const Dict& variables, std::size_t steps = max_steps);

}  // namespace dunnock::chat::jinja
