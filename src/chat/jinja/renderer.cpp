#include <memory>
#include <span>

#include "base/utf8.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/evaluator.h"
#include "chat/jinja/loop.h"
#include "chat/jinja/print.h"
#include "chat/jinja/syntax.h"

namespace dunnock::chat::jinja {
namespace {

using ScopePointer = std::shared_ptr<Scope>;

enum class Flow : std::uint8_t { onward, break_out, skip_on };

ScopePointer inside(const ScopePointer& outer) {
  Sandbox::spend(4);
  return std::make_shared<Scope>(Scope{outer});
}

Value evaluate(const Expression& expression, const ScopePointer& scope) { return Evaluator(*scope)(expression); }

/// Whether no further turn of `loop` can do anything. Templates that do without `break` wrap a loop's body in
/// `{% if not state.found %}`. Gemma 4's does so in a search for each message, which would take quadratic time.
bool has_gone_idle(const Statement& loop, const ScopePointer& scope) {
  const Expression& target = loop.expressions[0];
  const Body& body = loop.bodies[0];
  if (loop.expressions.size() > 2 || target.kind != ExpressionKind::variable) return false;
  if (body.size() != 1 || body[0].kind != StatementKind::branch) return false;
  const Expression& condition = body[0].expressions[0];
  const Expression& flag = condition.kind == ExpressionKind::negation ? condition.operands[0] : condition;
  if (flag.kind != ExpressionKind::attribute || flag.operands[0].kind != ExpressionKind::variable) return false;
  const std::string_view owner = flag.operands[0].value.view();
  if (owner == "loop" || owner == target.value.view()) return false;
  return evaluate(condition, scope).truthy() ? body[0].bodies[0].empty() : body[0].bodies.size() == 1;
}

/// Runs statements.
class Renderer {
 public:
  std::size_t line() const { return line_; }

  Flow run(const Body& body, const ScopePointer& scope, Text& out) {
    const Nesting nesting = Sandbox::descend();
    for (const Statement& statement : body) {
      Sandbox::spend();
      line_ = statement.line;
      if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

 private:
  Flow run(const Statement& statement, const ScopePointer& scope, Text& out) {
    const std::vector<Expression>& expressions = statement.expressions;
    switch (statement.kind) {
      case StatementKind::print:
        out.append(to_text(evaluate(expressions[0], scope)));
        break;
      case StatementKind::assign:
        assign(expressions[0], evaluate(expressions[1], scope), scope);
        break;
      case StatementKind::macro:
        assign(expressions[0], make_macro(statement, scope), scope);
        break;
      case StatementKind::call:
        call_with_body(statement, scope, out);
        break;
      case StatementKind::branch:
        return branch(statement, scope, out);
      case StatementKind::loop:
        return loop(statement, evaluate(expressions[1], scope), 0, scope, out);
      case StatementKind::capture:
        return capture(statement, scope, out);
      case StatementKind::scope:
        return with(statement, scope, out);
      case StatementKind::break_out:
        return Flow::break_out;
      case StatementKind::skip_on:
        return Flow::skip_on;
    }
    return Flow::onward;
  }

  void assign(const Expression& target, Value value, const ScopePointer& scope) {
    if (target.kind == ExpressionKind::variable) {
      Sandbox::spend_bytes(bytes_per_step + target.value.view().size());
      scope->variables[target.value.view()] = std::move(value);
    } else if (target.kind == ExpressionKind::attribute) {
      set_in_namespace(evaluate(target.operands[0], scope), target.value, std::move(value));
    } else {
      const Items items = value.iterate();
      if (items.size() != target.operands.size()) {
        raise("expected {} values to unpack, but got {}", target.operands.size(), items.size());
      }
      for (std::size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i], scope);
    }
  }

  Flow branch(const Statement& statement, const ScopePointer& scope, Text& out) {
    std::size_t taken = 0;
    while (taken < statement.expressions.size() && !evaluate(statement.expressions[taken], scope).truthy()) ++taken;
    return taken < statement.bodies.size() ? run(statement.bodies[taken], scope, out) : Flow::onward;
  }

  Loop* start_loop(const Statement& statement, const Value& sequence, std::size_t level, const ScopePointer& scope) {
    Loop::Setup setup{.items = sequence.is_indexable() ? sequence : sequence.iterate(), .depth = level};
    if (statement.expressions.size() > 2) {
      setup.admits = [this, &statement, scope](const Value& item) {
        const ScopePointer trial = inside(scope);
        assign(statement.expressions[0], item, trial);
        return evaluate(statement.expressions[2], trial).truthy();
      };
    }
    if (statement.recursive) {
      setup.recurse = [this, &statement, scope, level](const Value& children) -> Value {
        Text text;
        loop(statement, children, level + 1, scope, text);
        return text;
      };
    }
    return Sandbox::make<Loop>(std::move(setup));
  }

  Flow loop(const Statement& statement, const Value& sequence, std::size_t level, const ScopePointer& scope,
            Text& out) {
    Loop* const state = start_loop(statement, sequence, level, scope);
    bool reached_end_of_body = false;
    while (auto item = state->advance()) {
      const ScopePointer turn = inside(scope);
      turn->variables["loop"] = state;
      assign(statement.expressions[0], std::move(*item), turn);
      const Flow flow = run(statement.bodies[0], turn, out);
      if (flow == Flow::break_out) break;
      reached_end_of_body |= flow == Flow::onward;
      if (reached_end_of_body && has_gone_idle(statement, scope)) state->skip_to_end();
    }
    if (reached_end_of_body || statement.bodies.size() == 1) return Flow::onward;
    return run(statement.bodies[1], inside(scope), out);
  }

  Flow capture(const Statement& statement, const ScopePointer& scope, Text& out) {
    const ScopePointer inner = inside(scope);
    Text text;
    if (const Flow flow = run(statement.bodies[0], inner, text); flow != Flow::onward) return flow;
    inner->variables[captured_name] = std::move(text);
    Value value = evaluate(statement.expressions[0], inner);
    if (statement.expressions.size() == 1) {
      out.append(to_text(value));
    } else {
      assign(statement.expressions[1], std::move(value), scope);
    }
    return Flow::onward;
  }

  Flow with(const Statement& statement, const ScopePointer& scope, Text& out) {
    const ScopePointer inner = inside(scope);
    for (std::size_t i = 0; i < statement.expressions.size(); i += 2) {
      assign(statement.expressions[i], evaluate(statement.expressions[i + 1], scope), inner);
    }
    return run(statement.bodies[0], inner, out);
  }

  Value make_macro(const Statement& statement, const ScopePointer& scope) {
    return make_function([this, &statement, scope](const Arguments& arguments) -> Value {
      const ScopePointer inner = inside(scope);
      bind(statement, arguments, inner);
      const std::size_t calling_line = line_;
      Text text;
      run(statement.bodies[0], inner, text);
      line_ = calling_line;
      return text;
    });
  }

  void bind(const Statement& macro, Arguments arguments, const ScopePointer& scope) {
    const auto parameters = std::span(macro.expressions).subspan(1);
    if (arguments.positional.size() > parameters.size() && !macro.uses_varargs) {
      raise("the macro takes at most {} arguments", parameters.size());
    }
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const std::string_view name = parameters[i].value.view();
      Value value = arguments.given(i) ? arguments[i] : arguments.take(name);
      if (value.flavor() == Flavor::absent) {
        value = parameters[i].operands.empty() ? Value::undefined(name) : evaluate(parameters[i].operands[0], scope);
      }
      Sandbox::spend_bytes(bytes_per_step + name.size());
      scope->variables[name] = std::move(value);
    }
    if (Value caller = arguments.take("caller"); caller.flavor() != Flavor::absent) {
      scope->variables["caller"] = std::move(caller);
    }
    if (macro.uses_varargs) {
      scope->variables["varargs"] =
          get_slice({arguments.positional, Flavor::tuple}, parameters.size(), Value::none(), Value::none());
    }
    if (macro.uses_kwargs) {
      scope->variables["kwargs"] = find_global("dict").object().call({.named = arguments.named});
    } else if (!arguments.named.empty()) {
      raise("the macro cannot take the argument '{}'", base::printable(arguments.named[0].first.view()));
    }
  }

  void call_with_body(const Statement& statement, const ScopePointer& scope, Text& out) {
    const Expression& call = statement.expressions[0];
    const Value macro = evaluate(call.operands[0], scope);
    Arguments arguments = Evaluator(*scope).arguments(call);
    arguments.named.emplace_back("caller", make_macro(statement, scope));
    out.append(to_text(macro.object().call(arguments)));
  }

  std::size_t line_ = 1;
};

}  // namespace

Text render(const Body& body, const Dict& variables, std::size_t steps) {
  const Sandbox sandbox(steps);
  Renderer renderer;
  const auto scope = std::make_shared<Scope>();
  for (const auto& [name, value] : variables.entries()) {
    scope->variables[name.view()] = name.view() == "strftime_now" ? stopped_clock(value) : value;
  }
  try {
    Text out;
    renderer.run(body, scope, out);
    return out;
  } catch (const Error& error) {
    fail(error.kind(), "chat template, line {}: {}", renderer.line(), error.what());
  }
}

}  // namespace dunnock::chat::jinja
