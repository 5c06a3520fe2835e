#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "chat/jinja/value.h"

/// All that a template finds ready: filters, tests, methods and global functions.
namespace dunnock::chat::jinja {

// Short names for the tables of builtins.
using Self = const Value&;
using Args = const Arguments&;

/// A filter, test or method.
struct Builtin {
  std::string_view name;
  /// The names of the parameters, with a space between them and `?` after optional ones. `run` gets all arguments by
  /// position. With "*", it gets them as they came.
  std::string_view parameters;
  Value (*run)(const Value& self, const Arguments& arguments);

  Value call(const Value& self, const Arguments& arguments) const;
};

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

const Builtin* find_filter(std::string_view name);
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);

/// What Python's `getattr` finds: a bound method, or an attribute of an object.
std::optional<Value> find_member(const Value& value, const Value& name);

/// `range`, `namespace`, `raise_exception` and so on. Any other name is undefined.
Value find_global(std::string_view name);

/// A `strftime_now` that always tells the start of `date`, which is written as 2026-05-01.
Value stopped_clock(const Value& date);

/// `{% set space.name = value %}`.
void set_in_namespace(const Value& space, const Value& name, Value value);

}  // namespace dunnock::chat::jinja
