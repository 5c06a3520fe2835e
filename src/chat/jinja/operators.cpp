#include "chat/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "chat/jinja/builtins.h"
#include "chat/jinja/format.h"
#include "chat/jinja/print.h"

namespace dunnock::chat::jinja {
namespace {

[[noreturn]] void reject_operands(const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  raise("this operator cannot take {} and {}", left.type_name(), right.type_name());
}

[[noreturn]] void overflow() { fail(ErrorKind::unsupported, "an integer does not fit 64 bits"); }

bool alike_sequences(const Value& left, const Value& right) {
  return left.is_indexable() && right.is_indexable() && left.is_tuple() == right.is_tuple();
}

Flavor list_or_tuple(const Value& value) { return value.is_tuple() ? Flavor::tuple : Flavor::usual; }

std::int64_t multiply(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) overflow();
  return result;
}

std::int64_t power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = multiply(result, base);
    if (exponent > 1) base = multiply(base, base);
  }
  return result;
}

std::int64_t calculate(Operator op, std::int64_t left, std::int64_t right) {
  if (op == Operator::multiply) return multiply(left, right);
  if (op == Operator::power) return power(left, right);
  if (op == Operator::add || op == Operator::subtract) {
    std::int64_t result = 0;
    if (op == Operator::add ? __builtin_add_overflow(left, right, &result)
                            : __builtin_sub_overflow(left, right, &result)) {
      overflow();
    }
    return result;
  }
  if (right == 0) raise("division by zero");
  if (right == -1) return op == Operator::modulo ? 0 : multiply(left, -1);
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  if (op == Operator::modulo) return left % right + (rounded_up ? right : 0);
  return left / right - (rounded_up ? 1 : 0);
}

double calculate(Operator op, double left, double right) {
  if (op == Operator::add) return left + right;
  if (op == Operator::subtract) return left - right;
  if (op == Operator::multiply) return left * right;
  if (op == Operator::power ? left == 0 && right < 0 : right == 0) raise("division by zero");
  if (op == Operator::power) return std::pow(left, right);
  if (op == Operator::divide) return left / right;
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  return op == Operator::modulo ? std::copysign(rest, right) : std::round((left - rest) / right);
}

Value join(const Value& left, const Value& right) {
  if (left.is(Kind::string) && right.is(Kind::string)) {
    if (left.flavor() == Flavor::markup || right.flavor() == Flavor::markup) {
      return {Text(to_markup(left).text()).append(to_markup(right).text()), Flavor::markup};
    }
    Text sum;
    sum.append(left.text()).append(right.text());
    return sum;
  }
  if (!alike_sequences(left, right)) reject_operands(left, right);
  Items items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return {std::move(items), list_or_tuple(left)};
}

Value replicate(const Value& value, const Value& count) {
  if (value.is(Kind::string)) return {repeat(value.text(), count.integer()), value.flavor()};
  if (!value.is_indexable() || !count.is_integer()) reject_operands(value, count);
  const Items& part = value.items();
  const std::int64_t times = part.empty() ? 0 : std::clamp<std::int64_t>(count.integer(), 0, max_steps);
  Sandbox::spend(static_cast<std::size_t>(times) * part.size());
  Items items;
  items.reserve(static_cast<std::size_t>(times) * part.size());
  for (std::int64_t i = 0; i < times; ++i) items.insert(items.end(), part.begin(), part.end());
  return {std::move(items), list_or_tuple(value)};
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) {
    const bool fraction = op == Operator::divide || (op == Operator::power && right.number() < 0);
    if (left.is_integer() && right.is_integer() && !fraction) return calculate(op, left.integer(), right.integer());
    return calculate(op, left.number(), right.number());
  }
  if (op == Operator::add) return join(left, right);
  if (op == Operator::multiply) return left.is_integer() ? replicate(right, left) : replicate(left, right);
  if (op == Operator::modulo && left.is(Kind::string)) return percent_format(left.text(), right);
  reject_operands(left, right);
}

std::partial_ordering order(const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.integer() <=> right.integer();
  if (left.is_number() && right.is_number()) return left.number() <=> right.number();
  if (left.is(Kind::string) && right.is(Kind::string)) {
    Sandbox::spend_bytes(std::min(left.view().size(), right.view().size()));
    return left.view().compare(right.view()) <=> 0;
  }
  if (!alike_sequences(left, right)) reject_operands(left, right);
  const Items& a = left.items();
  const Items& b = right.items();
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equal);
  if (in_a == a.end() || in_b == b.end()) return a.size() <=> b.size();
  return order(*in_a, *in_b);
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::string)) return !find_all(container.view(), item.view(), 1).empty();
  if (container.is(Kind::dict)) {
    if (item.hash_key().empty()) raise("a {} cannot be a key", item.type_name());
    return container.dict().find(item) != nullptr;
  }
  const Items items = container.iterate();
  return std::any_of(items.begin(), items.end(), [&](const Value& other) { return equal(other, item); });
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.entries().size() == right.entries().size() &&
         std::all_of(left.entries().begin(), left.entries().end(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

Text characters_between(const Text& text, std::int64_t begin, std::int64_t end) {
  return text.slice(position_of(text.view(), static_cast<std::size_t>(begin)),
                    position_of(text.view(), static_cast<std::size_t>(std::max(begin, end))));
}

std::optional<Value> find_item(const Value& value, const Value& key) {
  if (value.is(Kind::dict)) {
    if (const Value* found = value.dict().find(key)) return *found;
  } else if (key.is_integer() && (value.is_indexable() || value.is(Kind::string))) {
    const auto length = static_cast<std::int64_t>(value.length());
    const std::int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
    if (index < 0 || index >= length) return {};
    if (value.is(Kind::string)) return characters_between(value.text(), index, index + 1);
    return value.item(static_cast<std::size_t>(index));
  }
  return {};
}

}  // namespace

Value operate(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::equal:
      return equal(left, right);
    case Operator::not_equal:
      return !equal(left, right);
    case Operator::less:
      return less(left, right);
    case Operator::less_equal:
      return std::is_lteq(order(left, right));
    case Operator::greater:
      return std::is_gt(order(left, right));
    case Operator::greater_equal:
      return std::is_gteq(order(left, right));
    case Operator::in:
      return contains(right, left);
    case Operator::not_in:
      return !contains(right, left);
    default:
      return arithmetic(op, left, right);
  }
}

bool equal(const Value& left, const Value& right) {
  Sandbox::spend();
  if (left.is_number() && right.is_number()) return std::is_eq(order(left, right));
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.same_as(right)) return true;
  if (left.is(Kind::string)) return left.view().size() == right.view().size() && std::is_eq(order(left, right));
  if (left.is(Kind::dict)) return equal_dicts(left.dict(), right.dict());
  return alike_sequences(left, right) &&
         std::equal(left.items().begin(), left.items().end(), right.items().begin(), right.items().end(), equal);
}

bool less(const Value& left, const Value& right) {
  Sandbox::spend();
  return std::is_lt(order(left, right));
}

Value get_attribute(const Value& value, const Value& name) {
  value.require_defined();
  if (auto member = find_member(value, name)) return *member;
  if (auto item = find_item(value, name)) return *item;
  return Value::undefined(name.view());
}

Value get_item(const Value& value, const Value& key) {
  value.require_defined();
  if (auto item = find_item(value, key)) return *item;
  if (key.is(Kind::string)) return get_attribute(value, key);
  return key.is_integer() ? Value::undefined(fmt::format("item {}", key.integer())) : Value();
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_indexable() && !value.is(Kind::string)) value.reject("a list or a string");
  const auto length = static_cast<std::int64_t>(value.length());
  const std::int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) raise("a slice's step cannot be zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool at_front) {
    if (given.is(Kind::none)) return at_front ? lowest : lowest + length;
    return std::clamp(given.integer() + (given.integer() < 0 ? length : 0), lowest, lowest + length);
  };
  const std::int64_t begin = bound(start, stride > 0);
  const std::int64_t end = bound(stop, stride < 0);
  if (value.is(Kind::string) && stride == 1) return {characters_between(value.text(), begin, end), value.flavor()};

  const Value all = value.is(Kind::string) ? Value(value.iterate()) : value;
  Items picked;
  for (std::int64_t at = begin; stride > 0 ? at < end : at > end; at += stride) {
    picked.push_back(all.items()[static_cast<std::size_t>(at)]);
  }
  if (value.is(Kind::string)) return join_texts(picked, Text());
  return {std::move(picked), list_or_tuple(value)};
}

}  // namespace dunnock::chat::jinja
