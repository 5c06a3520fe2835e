#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/jinja/sandbox.h"
#include "chat/jinja/text.h"

namespace dunnock::base {
class Json;
}

namespace dunnock::chat::jinja {

class Dict;
class Value;
using Items = std::vector<Value>;

enum class Kind : std::uint8_t { undefined, none, boolean, integer, real, string, sequence, dict, object };

/// Tells apart the Python types that share a Kind.
enum class Flavor : std::uint8_t {
  usual,
  absent,  ///< The undefined value of an argument that was not given.
  markup,  ///< A string marked as safe. Adding another string to it escapes that one.
  tuple,
  group,  ///< A tuple from `groupby`.
  keys,   ///< A view of a dict, like the next two.
  values,
  items,
  generator,  ///< Can be iterated once, has no length, and is always true.
};

/// A Python value. All but objects are immutable, so copies share their data.
class Value {
 public:
  Value() = default;
  template <std::integral T>
  Value(T number)
      : kind_(std::same_as<T, bool> ? Kind::boolean : Kind::integer), integer_(static_cast<std::int64_t>(number)) {}
  Value(double number) : kind_(Kind::real), real_(number) {}
  Value(Text text, Flavor flavor = Flavor::usual);
  Value(const char* text) : Value(Text(text)) {}
  Value(Items items, Flavor flavor = Flavor::usual);
  Value(Dict dict);
  Value(Object* object) : kind_(Kind::object), object_(object) {}

  static Value none();
  static Value absent();
  /// `name` is for the error that using the value raises.
  static Value undefined(std::string_view name);
  /// The list of `count` integers from `first` on. It is only written out if all are asked for at once.
  static Value range(std::int64_t first, std::int64_t step, std::size_t count);
  /// With `plain`, all strings in it are marked so.
  static Value from_json(const base::Json& json, bool plain);

  Kind kind() const { return kind_; }
  Flavor flavor() const { return flavor_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integer() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return is_integer() || is(Kind::real); }
  bool is_tuple() const { return flavor_ == Flavor::tuple || flavor_ == Flavor::group; }
  /// A list or a tuple.
  bool is_indexable() const { return is(Kind::sequence) && (flavor_ == Flavor::usual || is_tuple()); }
  bool is_iterable() const { return is(Kind::undefined) || is(Kind::string) || is(Kind::sequence) || is(Kind::dict); }
  std::string_view type_name() const;

  // Each raises for a value of another kind.
  std::int64_t integer() const;
  double number() const;
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  const Items& items() const;
  const Dict& dict() const;
  Object& object() const;

  /// Of a list or a tuple. `index` must be below the length.
  Value item(std::size_t index) const;

  /// The digits of an integer that is too long for 64 bits, and so is held as a real. Otherwise empty.
  std::string_view long_digits() const;

  bool truthy() const;
  std::size_t length() const;
  /// What a for loop sees. Takes at most `limit` items out of a generator.
  Items iterate(std::size_t limit = Text::npos) const;
  /// Python's `is`.
  bool same_as(const Value& other) const;
  /// Equal for two values if and only if they are the same key of a dict. Empty if the value cannot be a key.
  std::string hash_key() const;

  void require_defined() const;
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  void hold(const Value& part);

  Kind kind_ = Kind::undefined;
  Flavor flavor_ = Flavor::usual;
  std::uint16_t depth_ = 0;
  union {
    std::int64_t integer_ = 0;
    double real_;
    Object* object_;
  };
  std::shared_ptr<const void> data_;
};

/// Keeps the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(Value key, Value value);
  const Value* find(const Value& key) const;
  const std::vector<Entry>& entries() const { return entries_; }
  Items pairs() const;

 private:
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> places_;  ///< Ordered, since chosen keys could collide in a hash table.
};

struct Arguments {
  Items positional = {};
  std::vector<std::pair<Value, Value>> named = {};

  /// The positional argument, or an absent value.
  const Value& operator[](std::size_t index) const;
  bool given(std::size_t index) const { return (*this)[index].flavor() != Flavor::absent; }
  /// Given, and not none.
  bool has(std::size_t index) const { return given(index) && !(*this)[index].is(Kind::none); }
  std::int64_t integer(std::size_t index, std::int64_t fallback) const {
    return has(index) ? (*this)[index].integer() : fallback;
  }
  Value value(std::size_t index, const Value& fallback) const { return given(index) ? (*this)[index] : fallback; }

  /// Removes a named argument and returns it, or else an absent value.
  Value take(std::string_view name);
};

/// A value with an identity, such as a namespace or a macro. The sandbox owns it.
class Object {
 public:
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  virtual Value attribute(const Value& name) { return Value::undefined(name.view()); }
  virtual bool callable() const { return false; }
  virtual Value call(const Arguments& /*arguments*/) { raise("a {} cannot be called", type_name()); }
};

Value make_function(std::function<Value(const Arguments&)> body);
Value make_list(std::vector<Text> texts);

}  // namespace dunnock::chat::jinja
