#include "chat/jinja/expression_parser.h"

#include <algorithm>

#include "base/utf8.h"
#include "chat/jinja/format.h"

namespace dunnock::chat::jinja {

using enum ExpressionKind;

const Lexeme& ExpressionParser::peek(std::size_t ahead) const {
  return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
  const Lexeme& lexeme = peek();
  ++at_;
  return lexeme;
}

bool ExpressionParser::at(std::string_view word, std::size_t ahead) const {
  return peek(ahead).kind == LexemeKind::word && peek(ahead).text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  ++at_;
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(fmt::format("'{}'", word));
}

void ExpressionParser::expect(LexemeKind kind, std::string_view description) {
  if (peek().kind != kind) unexpected(description);
  ++at_;
}

bool ExpressionParser::at_name() const {
  return peek().kind == LexemeKind::word && is_word(base::decode_utf8(peek().text).code);
}

Value ExpressionParser::name() {
  if (!at_name()) unexpected("a name");
  return Text(next().text);
}

void ExpressionParser::unexpected(std::string_view expected) const {
  if (peek().kind == LexemeKind::end) fail_syntax(peek().line, fmt::format("expected {}, but it ends", expected));
  fail_syntax(peek().line, fmt::format("expected {}, but got '{}'", expected, base::printable(peek().text, 40)));
}

Nesting ExpressionParser::descend() {
  if (depth_ >= max_syntax_depth) {
    fail_syntax(peek().line, fmt::format("the nesting is deeper than the limit of {}", max_syntax_depth));
  }
  return {depth_, max_syntax_depth};
}

Expression ExpressionParser::make(ExpressionKind kind, Expression first, Value value) const {
  Expression made{.kind = kind, .value = std::move(value)};
  attach(made, std::move(first));
  return made;
}

// A tree also grows tall without recursion in the parser, as in `a.b.c.d`.
void ExpressionParser::attach(Expression& parent, Expression operand) const {
  if (operand.height >= max_syntax_depth) {
    fail_syntax(peek().line, fmt::format("an expression is deeper than the limit of {}", max_syntax_depth));
  }
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::expression(bool conditional) {
  const Nesting nesting = descend();
  Expression result = logical(either, "or", &ExpressionParser::conjunction);
  while (conditional && accept("if")) {
    Expression choice = make(ExpressionKind::conditional, expression(false));
    attach(choice, std::move(result));
    attach(choice, accept("else") ? expression() : Expression());
    result = std::move(choice);
  }
  return result;
}

bool ExpressionParser::at_tuple_end() const {
  return at(")") || peek().kind == LexemeKind::print_end || peek().kind == LexemeKind::block_end;
}

Expression ExpressionParser::tuple(bool conditional) {
  Expression first = expression(conditional);
  if (!at(",")) return first;
  Expression result = make(ExpressionKind::tuple, std::move(first));
  while (accept(",") && !at_tuple_end()) attach(result, expression(conditional));
  return result;
}

Expression ExpressionParser::target() {
  const Nesting nesting = descend();
  Expression result{.kind = ExpressionKind::tuple};
  do {
    if (!result.operands.empty() && (at("in") || at("=") || at(")"))) break;
    Expression one;
    if (accept("(")) {
      one = target();
      expect(")");
    } else {
      one = {.kind = variable, .value = name()};
      if (accept(".")) one = make(attribute, std::move(one), name());
    }
    if (result.operands.empty() && !at(",")) return one;
    attach(result, std::move(one));
  } while (accept(","));
  return result;
}

Expression ExpressionParser::logical(ExpressionKind kind, std::string_view word, Level operand) {
  Expression first = (this->*operand)();
  if (!at(word)) return first;
  Expression result = make(kind, std::move(first));
  while (accept(word)) attach(result, (this->*operand)());
  return result;
}

Expression ExpressionParser::linked(ExpressionKind kind, Operators operators, Level operand) {
  const auto next_operator = [&] {
    return std::find_if(operators.begin(), operators.end(), [&](const auto& one) {
      return at(one.first) && (one.second != Operator::not_in || at("in", 1));
    });
  };
  Expression first = (this->*operand)();
  if (next_operator() == operators.end()) return first;
  Expression result = make(kind, std::move(first));
  for (auto found = next_operator(); found != operators.end(); found = next_operator()) {
    at_ += found->second == Operator::not_in ? 2 : 1;
    attach(result, make(link, (this->*operand)()));
    result.operands.back().op = found->second;
  }
  return result;
}

Expression ExpressionParser::conjunction() { return logical(both, "and", &ExpressionParser::negation); }

Expression ExpressionParser::negation() {
  if (accept("not")) {
    const Nesting nesting = descend();
    return make(ExpressionKind::negation, negation());
  }
  return linked(comparison,
                {{"==", Operator::equal},
                 {"!=", Operator::not_equal},
                 {"<", Operator::less},
                 {"<=", Operator::less_equal},
                 {">", Operator::greater},
                 {">=", Operator::greater_equal},
                 {"in", Operator::in},
                 {"not", Operator::not_in}},
                &ExpressionParser::sum);
}

Expression ExpressionParser::sum() {
  return linked(chain, {{"+", Operator::add}, {"-", Operator::subtract}}, &ExpressionParser::concat);
}

Expression ExpressionParser::concat() { return logical(ExpressionKind::concat, "~", &ExpressionParser::product); }

Expression ExpressionParser::product() {
  return linked(
      chain,
      {{"*", Operator::multiply}, {"/", Operator::divide}, {"//", Operator::floor_divide}, {"%", Operator::modulo}},
      &ExpressionParser::power);
}

Expression ExpressionParser::power() { return linked(chain, {{"**", Operator::power}}, &ExpressionParser::filtered); }

Expression ExpressionParser::filtered() {
  Expression result = signed_operand();
  while (true) {
    if (accept("|")) {
      result = filter(std::move(result));
    } else if (accept("is")) {
      result = accept("not") ? make(ExpressionKind::negation, test(std::move(result))) : test(std::move(result));
    } else if (at("(")) {
      result = with_arguments(make(call, std::move(result)));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::signed_operand() {
  if (!at("-") && !at("+")) return postfix();
  const Nesting nesting = descend();
  const Value factor = next().text == "-" ? -1 : 1;
  return make(sign, signed_operand(), factor);
}

Expression ExpressionParser::postfix() {
  Expression result = primary();
  while (true) {
    if (at(".") && peek(1).kind == LexemeKind::integer) {
      next();
      result = make(item, std::move(result));
      attach(result, literal());
    } else if (accept(".")) {
      result = make(attribute, std::move(result), name());
    } else if (accept("[")) {
      result = subscript(std::move(result));
      expect("]");
    } else if (at("(")) {
      result = with_arguments(make(call, std::move(result)));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return {.value = true};
  if (accept("false") || accept("False")) return {.value = false};
  if (accept("none") || accept("None")) return {.value = Value::none()};
  if (accept("[")) return collection(list, "]");
  if (accept("{")) return collection(dict, "}");
  if (accept("(")) {
    Expression inner = at(")") ? Expression{.kind = ExpressionKind::tuple} : tuple();
    expect(")");
    return inner;
  }
  if (!at_name()) return literal();
  if (at("varargs")) ++varargs_seen;
  if (at("kwargs")) ++kwargs_seen;
  return {.kind = variable, .value = name()};
}

Expression ExpressionParser::literal() {
  if (peek().kind == LexemeKind::string) {
    Text text;
    while (peek().kind == LexemeKind::string) text.append(next().text);
    return {.value = std::move(text)};
  }
  Expression number;
  if (peek().kind == LexemeKind::integer) {
    if (const auto parsed = parse_integer(peek().text, 0)) number.value = *parsed;
  } else if (peek().kind == LexemeKind::real) {
    if (const auto parsed = parse_real(peek().text)) number.value = *parsed;
  } else {
    unexpected("an expression");
  }
  if (!number.value.is_number()) unexpected("a number that fits 64 bits");
  next();
  return number;
}

Expression ExpressionParser::collection(ExpressionKind kind, std::string_view closer) {
  Expression result{.kind = kind};
  while (!at(closer)) {
    attach(result, expression());
    if (kind == dict) {
      expect(":");
      attach(result, expression());
    }
    if (!accept(",")) break;
  }
  expect(closer);
  return result;
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [&] { return at(":") || at("]") ? Expression{.value = Value::none()} : expression(); };
  Expression result = make(item, std::move(subject));
  attach(result, at(":") ? bound() : tuple());
  if (accept(":")) {
    result.kind = slice;
    attach(result, bound());
    attach(result, accept(":") ? bound() : Expression{.value = Value::none()});
  }
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = make(ExpressionKind::filter, std::move(subject), name());
  return at("(") ? with_arguments(std::move(result)) : std::move(result);
}

Expression ExpressionParser::test(Expression subject) {
  Expression result = make(ExpressionKind::test, std::move(subject), name());
  if (at("(")) return with_arguments(std::move(result));
  const LexemeKind kind = peek().kind;
  const bool literal_follows = kind == LexemeKind::string || kind == LexemeKind::integer || kind == LexemeKind::real;
  if (literal_follows || at("[") || at("{") || (at_name() && !at("else") && !at("or") && !at("and"))) {
    attach(result, postfix());
  }
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  expect("(");
  while (!at(")")) {
    if (accept("*")) {
      attach(call, make(spread, expression()));
    } else if (accept("**")) {
      attach(call, make(spread_dict, expression()));
    } else if (at_name() && at("=", 1)) {
      const Value parameter = name();
      next();
      attach(call, make(keyword, expression(), parameter));
    } else {
      attach(call, expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

}  // namespace dunnock::chat::jinja
