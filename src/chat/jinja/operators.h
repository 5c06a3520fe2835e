#pragma once

#include <cstdint>

#include "chat/jinja/value.h"

/// Python's operators, and Jinja's two ways of looking into a value.
namespace dunnock::chat::jinja {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

Value operate(Operator op, const Value& left, const Value& right);
bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

/// `value.name` prefers a method to an item, and `value[key]` an item to a method. What is missing is undefined.
Value get_attribute(const Value& value, const Value& name);
Value get_item(const Value& value, const Value& key);

/// A bound that is left out is none.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace dunnock::chat::jinja
