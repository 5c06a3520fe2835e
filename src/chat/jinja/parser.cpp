#include <algorithm>
#include <utility>

#include "chat/jinja/expression_parser.h"
#include "chat/jinja/syntax.h"

namespace dunnock::chat::jinja {
namespace {

/// Reads statements. Each method for a tag starts after the tag's name, and stops before the `%}` of its last tag.
class Parser {
 public:
  explicit Parser(std::string_view source) : in_(source) {}

  /// Stops at the end of the template, or inside a tag that is one of `closers`.
  Body statements(std::initializer_list<std::string_view> closers) {
    const Nesting nesting = in_.descend();
    Body body;
    while (in_.peek().kind != LexemeKind::end) {
      const Lexeme& lexeme = in_.next();
      if (std::any_of(closers.begin(), closers.end(), [&](std::string_view word) { return in_.at(word); }) &&
          lexeme.kind == LexemeKind::block_begin) {
        return body;
      }
      Statement& statement = body.emplace_back(Statement{.line = lexeme.line});
      if (lexeme.kind == LexemeKind::data) {
        statement.expressions.push_back({.value = Text(lexeme.text)});
      } else if (lexeme.kind == LexemeKind::print_begin) {
        statement.expressions.push_back(in_.tuple());
        in_.expect(LexemeKind::print_end, "'}}'");
      } else {
        tag(statement);
        in_.expect(LexemeKind::block_end, "'%}'");
      }
    }
    if (closers.size() > 0) in_.unexpected(fmt::format("'{}'", *closers.begin()));
    return body;
  }

 private:
  void tag(Statement& statement) {
    using Read = void (Parser::*)(Statement&);
    static constexpr std::pair<std::string_view, Read> tags[] = {
        {"if", &Parser::branch},
        {"for", &Parser::loop},
        {"set", &Parser::assign},
        {"macro", &Parser::macro},
        {"call", &Parser::call},
        {"filter", &Parser::filter},
        {"with", &Parser::with},
        {"block", &Parser::block},
        {"generation", &Parser::generation},
        {"print", &Parser::print},
        {"break", &Parser::jump<StatementKind::break_out>},
        {"continue", &Parser::jump<StatementKind::skip_on>},
    };
    for (const auto& [word, read] : tags) {
      if (!in_.accept(word)) continue;
      (this->*read)(statement);
      return;
    }
    in_.unexpected("a tag such as 'if', 'for' or 'set'");
  }

  void body_before(Statement& statement, std::initializer_list<std::string_view> closers) {
    in_.accept(":");
    in_.expect(LexemeKind::block_end, "'%}'");
    statement.bodies.push_back(statements(closers));
  }

  void body_until(Statement& statement, std::string_view closer) {
    body_before(statement, {closer});
    in_.next();
  }

  /// A body that runs as a function, so that `break` cannot leave it.
  void function_body(Statement& statement, std::string_view closer) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    const std::size_t varargs = in_.varargs_seen;
    const std::size_t kwargs = in_.kwargs_seen;
    body_until(statement, closer);
    statement.uses_varargs = in_.varargs_seen > varargs;
    statement.uses_kwargs = in_.kwargs_seen > kwargs;
    in_loop_ = was_in_loop;
  }

  void branch(Statement& statement) {
    statement.kind = StatementKind::branch;
    do {
      statement.expressions.push_back(in_.tuple(false));
      body_before(statement, {"endif", "elif", "else"});
    } while (in_.accept("elif"));
    if (in_.accept("else")) body_before(statement, {"endif"});
    in_.next();
  }

  void loop(Statement& statement) {
    statement.kind = StatementKind::loop;
    statement.expressions.push_back(in_.target());
    in_.expect("in");
    statement.expressions.push_back(in_.tuple(false));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    statement.recursive = in_.accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    body_before(statement, {"endfor", "else"});
    in_loop_ = was_in_loop;
    if (in_.accept("else")) body_before(statement, {"endfor"});
    in_.next();
  }

  void assign(Statement& statement) {
    Expression target = in_.target();
    if (in_.accept("=")) {
      statement.kind = StatementKind::assign;
      statement.expressions.push_back(std::move(target));
      statement.expressions.push_back(in_.tuple());
    } else {
      capture(statement, in_.accept("|"), "endset");
      statement.expressions.push_back(std::move(target));
    }
  }

  void filter(Statement& statement) { capture(statement, true, "endfilter"); }

  void capture(Statement& statement, bool filtered, std::string_view closer) {
    statement.kind = StatementKind::capture;
    Expression value{.kind = ExpressionKind::variable, .value = captured_name};
    for (; filtered; filtered = in_.accept("|")) value = in_.filter(std::move(value));
    statement.expressions.push_back(std::move(value));
    body_until(statement, closer);
  }

  void parameters(Statement& statement) {
    in_.expect("(");
    while (!in_.at(")")) {
      Expression parameter{.kind = ExpressionKind::variable, .value = in_.name()};
      if (in_.accept("=")) {
        parameter.kind = ExpressionKind::keyword;
        parameter.operands.push_back(in_.expression());
      }
      statement.expressions.push_back(std::move(parameter));
      if (!in_.accept(",")) break;
    }
    in_.expect(")");
  }

  void macro(Statement& statement) {
    statement.kind = StatementKind::macro;
    statement.expressions.push_back({.kind = ExpressionKind::variable, .value = in_.name()});
    parameters(statement);
    function_body(statement, "endmacro");
  }

  void call(Statement& statement) {
    statement.kind = StatementKind::call;
    statement.expressions.emplace_back();
    if (in_.at("(")) parameters(statement);
    statement.expressions[0] = in_.expression();
    if (statement.expressions[0].kind != ExpressionKind::call) in_.unexpected("a call");
    function_body(statement, "endcall");
  }

  void with(Statement& statement) {
    statement.kind = StatementKind::scope;
    while (in_.peek().kind != LexemeKind::block_end) {
      if (!statement.expressions.empty()) in_.expect(",");
      statement.expressions.push_back(in_.target());
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
    }
    body_until(statement, "endwith");
  }

  /// With no other template to extend, a block is just its body.
  void block(Statement& statement) {
    statement.kind = StatementKind::scope;
    const Value name = in_.name();
    in_.accept("scoped");
    function_body(statement, "endblock");
    in_.accept(name.view());
  }

  /// Marks the assistant's text for training, and changes nothing in it.
  void generation(Statement& statement) {
    statement.kind = StatementKind::scope;
    function_body(statement, "endgeneration");
  }

  void print(Statement& statement) { statement.expressions.push_back(in_.expression()); }

  template <StatementKind kind>
  void jump(Statement& statement) {
    if (!in_loop_) fail_syntax(statement.line, "'break' and 'continue' must be inside a loop");
    statement.kind = kind;
  }

  ExpressionParser in_;
  bool in_loop_ = false;
};

}  // namespace

Body parse(std::string_view source) { return Parser(source).statements({}); }

}  // namespace dunnock::chat::jinja
