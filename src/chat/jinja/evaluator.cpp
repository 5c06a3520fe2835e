#include "chat/jinja/evaluator.h"

#include <span>

#include "chat/jinja/builtins.h"
#include "chat/jinja/print.h"

namespace dunnock::chat::jinja {
namespace {

std::span<const Expression> after_first(const Expression& expression) {
  return std::span(expression.operands).subspan(1);
}

}  // namespace

Value Evaluator::operator()(const Expression& expression) const {
  const Nesting nesting = Sandbox::descend();
  Sandbox::spend();
  switch (expression.kind) {
    case ExpressionKind::variable:
      return variable(expression.value.view());
    case ExpressionKind::list:
    case ExpressionKind::tuple:
    case ExpressionKind::concat:
      return collect(expression);
    case ExpressionKind::dict:
      return dict(expression);
    case ExpressionKind::attribute:
    case ExpressionKind::item:
    case ExpressionKind::slice:
      return look_into(expression);
    case ExpressionKind::call:
    case ExpressionKind::filter:
    case ExpressionKind::test:
      return invoke(expression);
    case ExpressionKind::sign:
    case ExpressionKind::negation:
      return unary(expression);
    case ExpressionKind::both:
    case ExpressionKind::either:
      return first_that_is(expression.kind == ExpressionKind::either, expression);
    case ExpressionKind::chain:
      return chain(expression);
    case ExpressionKind::comparison:
      return comparison(expression);
    case ExpressionKind::conditional:
      return (*this)(expression.operands[(*this)(expression.operands[0]).truthy() ? 1 : 2]);
    default:
      return expression.value;
  }
}

Arguments Evaluator::arguments(const Expression& call) const {
  Arguments result;
  for (const Expression& argument : after_first(call)) {
    if (argument.kind == ExpressionKind::keyword) {
      result.named.emplace_back(argument.value, (*this)(argument.operands[0]));
    } else if (argument.kind == ExpressionKind::spread) {
      for (Value& item : (*this)(argument.operands[0]).iterate()) result.positional.push_back(std::move(item));
    } else if (argument.kind == ExpressionKind::spread_dict) {
      const Value named = (*this)(argument.operands[0]);
      Sandbox::spend(named.dict().entries().size());
      result.named.insert(result.named.end(), named.dict().entries().begin(), named.dict().entries().end());
    } else {
      result.positional.push_back((*this)(argument));
    }
  }
  return result;
}

Value Evaluator::variable(std::string_view name) const {
  for (const Scope* scope = &scope_; scope != nullptr; scope = scope->outer.get()) {
    Sandbox::spend_bytes(name.size());
    if (const auto found = scope->variables.find(name); found != scope->variables.end()) return found->second;
  }
  return find_global(name);
}

Items Evaluator::each(const Expression& expression) const {
  Items items;
  for (const Expression& operand : expression.operands) items.push_back((*this)(operand));
  return items;
}

Value Evaluator::collect(const Expression& expression) const {
  if (expression.kind == ExpressionKind::concat) return join_texts(each(expression), Text());
  return {each(expression), expression.kind == ExpressionKind::tuple ? Flavor::tuple : Flavor::usual};
}

Value Evaluator::dict(const Expression& expression) const {
  const Items items = each(expression);
  Dict result;
  for (std::size_t i = 0; i < items.size(); i += 2) result.set(items[i], items[i + 1]);
  return result;
}

Value Evaluator::look_into(const Expression& expression) const {
  if (expression.kind == ExpressionKind::attribute) {
    return get_attribute((*this)(expression.operands[0]), expression.value);
  }
  const Items parts = each(expression);
  if (expression.kind == ExpressionKind::item) return get_item(parts[0], parts[1]);
  return get_slice(parts[0], parts[1], parts[2], parts[3]);
}

Value Evaluator::invoke(const Expression& expression) const {
  const Value subject = (*this)(expression.operands[0]);
  const Arguments given = arguments(expression);
  if (expression.kind == ExpressionKind::call) return subject.object().call(given);
  if (expression.kind == ExpressionKind::filter) return apply_filter(expression.value.view(), subject, given);
  return apply_test(expression.value.view(), subject, given);
}

Value Evaluator::unary(const Expression& expression) const {
  const Value operand = (*this)(expression.operands[0]);
  if (expression.kind == ExpressionKind::negation) return !operand.truthy();
  if (!operand.is_number()) operand.reject("a number");
  return operate(Operator::multiply, operand, expression.value);
}

Value Evaluator::first_that_is(bool truth, const Expression& expression) const {
  Value value;
  for (const Expression& operand : expression.operands) {
    value = (*this)(operand);
    if (value.truthy() == truth) break;
  }
  return value;
}

Value Evaluator::chain(const Expression& expression) const {
  Value result = (*this)(expression.operands[0]);
  for (const Expression& link : after_first(expression)) result = operate(link.op, result, (*this)(link.operands[0]));
  return result;
}

Value Evaluator::comparison(const Expression& expression) const {
  Value left = (*this)(expression.operands[0]);
  for (const Expression& link : after_first(expression)) {
    Value right = (*this)(link.operands[0]);
    if (!operate(link.op, left, right).truthy()) return false;
    left = std::move(right);
  }
  return true;
}

}  // namespace dunnock::chat::jinja
