#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/jinja/lexer.h"
#include "chat/jinja/syntax.h"

namespace dunnock::chat::jinja {

/// Reads lexemes, and expressions with Jinja's order of precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view source) : lexemes_(lex(source)) {}

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& next();
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  void expect(LexemeKind kind, std::string_view description);
  Value name();
  [[noreturn]] void unexpected(std::string_view expected) const;

  /// Without `conditional`, an `if` ends the expression.
  Expression expression(bool conditional = true);
  /// An expression, or several with commas between them.
  Expression tuple(bool conditional = true);
  /// What a loop or `set` assigns to.
  Expression target();
  /// Applies the filter whose name comes next.
  Expression filter(Expression subject);

  /// One level of nesting, in a statement or an expression.
  Nesting descend();

  /// How often these names were read as variables so far.
  std::size_t varargs_seen = 0;
  std::size_t kwargs_seen = 0;

 private:
  using Level = Expression (ExpressionParser::*)();
  using Operators = std::initializer_list<std::pair<std::string_view, Operator>>;

  Expression make(ExpressionKind kind, Expression first, Value value = {}) const;
  void attach(Expression& parent, Expression operand) const;
  bool at_name() const;
  bool at_tuple_end() const;

  Expression logical(ExpressionKind kind, std::string_view word, Level operand);
  Expression linked(ExpressionKind kind, Operators operators, Level operand);
  Expression conjunction();
  Expression negation();
  Expression sum();
  Expression concat();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_operand();
  Expression postfix();
  Expression primary();
  Expression literal();
  Expression collection(ExpressionKind kind, std::string_view closer);
  Expression subscript(Expression subject);
  Expression test(Expression subject);
  Expression with_arguments(Expression call);

  std::vector<Lexeme> lexemes_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
};

}  // namespace dunnock::chat::jinja
