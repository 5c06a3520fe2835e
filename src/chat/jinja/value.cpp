#include "chat/jinja/value.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/utf8.h"

namespace dunnock::chat::jinja {
namespace {

struct Sequence {
  mutable Items items;
  mutable std::size_t consumed = 0;  ///< Of a generator.
  std::size_t size = items.size();   ///< A range lacks its items until they are needed.
  std::int64_t first = 0;
  std::int64_t step = 0;

  Value at(std::size_t index) const {
    if (index < items.size()) return items[index];
    // The product may wrap, but the sum fits.
    return static_cast<std::uint64_t>(first) + static_cast<std::uint64_t>(step) * index;
  }

  const Items& all() const {
    Sandbox::spend(size - items.size());
    while (items.size() < size) items.push_back(at(items.size()));
    return items;
  }
};

class Function final : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}

  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

std::string_view sequence_name(Flavor flavor) {
  switch (flavor) {
    case Flavor::usual:
      return "list";
    case Flavor::keys:
      return "dict_keys";
    case Flavor::values:
      return "dict_values";
    case Flavor::items:
      return "dict_items";
    case Flavor::generator:
      return "generator";
    default:
      return "tuple";
  }
}

}  // namespace

Value::Value(Text text, Flavor flavor)
    : kind_(Kind::string), flavor_(flavor), data_(std::make_shared<const Text>(std::move(text))) {
  Sandbox::spend(2);
}

Value::Value(Items items, Flavor flavor) : kind_(Kind::sequence), flavor_(flavor) {
  Sandbox::spend(items.size() + 4);
  for (const Value& item : items) hold(item);
  data_ = std::make_shared<const Sequence>(Sequence{std::move(items)});
}

Value::Value(Dict dict) : kind_(Kind::dict) {
  Sandbox::spend(4);
  for (const auto& [key, value] : dict.entries()) {
    hold(key);
    hold(value);
  }
  data_ = std::make_shared<const Dict>(std::move(dict));
}

// Bounding the depth here bounds every recursion over a value, its destructor's included.
void Value::hold(const Value& part) {
  if (part.depth_ >= max_value_depth) {
    fail(ErrorKind::unsupported, "a value is nested deeper than the limit of {}", max_value_depth);
  }
  depth_ = std::max<std::uint16_t>(depth_, part.depth_ + 1);
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::absent() {
  Value value;
  value.flavor_ = Flavor::absent;
  return value;
}

Value Value::undefined(std::string_view name) {
  Value value;
  value.data_ = std::make_shared<const Text>(name);
  return value;
}

Value Value::range(std::int64_t first, std::int64_t step, std::size_t count) {
  Value value = Items();
  value.data_ = std::make_shared<const Sequence>(Sequence{.items = {}, .size = count, .first = first, .step = step});
  return value;
}

Value Value::from_json(const base::Json& json, bool plain) {
  if (json.is_null()) return none();
  if (json.is_bool()) return json.as_bool();
  if (json.is_string()) return Text(json.as_string(), plain);
  if (json.is_number()) {
    const std::string spelling = json.dump();
    Value value(json.as_double());
    if (spelling.find_first_of(".eE") != std::string::npos) return value;
    if (json.is_integer() && (spelling.starts_with('-') || json.as_uint() <= INT64_MAX)) return json.as_int();
    value.data_ = std::make_shared<const Text>(spelling);
    return value;
  }
  if (json.is_array()) {
    Items items;
    for (const base::Json& item : json.items()) items.push_back(from_json(item, plain));
    return items;
  }
  Dict dict;
  for (const auto& [key, value] : json.members()) dict.set(Text(key, plain), from_json(value, plain));
  return dict;
}

std::string_view Value::type_name() const {
  if (is(Kind::sequence)) return sequence_name(flavor_);
  if (is(Kind::object)) return object_->type_name();
  constexpr std::string_view names[] = {"Undefined", "NoneType", "bool", "int", "float", "str", "", "dict"};
  return names[static_cast<std::size_t>(kind_)];
}

std::int64_t Value::integer() const {
  if (!is_integer()) reject("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) reject("a number");
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

const Text& Value::text() const {
  if (!is(Kind::string)) reject("a string");
  return *static_cast<const Text*>(data_.get());
}

const Items& Value::items() const {
  if (!is(Kind::sequence)) reject("a list");
  return static_cast<const Sequence*>(data_.get())->all();
}

Value Value::item(std::size_t index) const { return static_cast<const Sequence*>(data_.get())->at(index); }

const Dict& Value::dict() const {
  if (!is(Kind::dict)) reject("a mapping");
  return *static_cast<const Dict*>(data_.get());
}

Object& Value::object() const {
  if (!is(Kind::object)) reject("a function");
  return *object_;
}

std::string_view Value::long_digits() const {
  return is(Kind::real) && data_ ? static_cast<const Text*>(data_.get())->view() : "";
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (is(Kind::string)) return !text().empty();
  if (is(Kind::object) || flavor_ == Flavor::generator) return true;
  return !is(Kind::none) && length() > 0;
}

std::size_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is(Kind::string)) return count_characters(view());
  if (is(Kind::dict)) return dict().entries().size();
  if (!is(Kind::sequence) || flavor_ == Flavor::generator) reject("something with a length");
  return static_cast<const Sequence*>(data_.get())->size;
}

Items Value::iterate(std::size_t limit) const {
  if (!is_iterable()) reject("something to iterate over");
  Items result;
  if (is(Kind::string)) {
    for (const Character& character : Characters(view())) {
      if (result.size() == limit) break;
      result.emplace_back(text().slice(character.begin, character.end));
    }
  } else if (is(Kind::dict)) {
    for (const auto& entry : dict().entries()) result.push_back(entry.first);
  } else if (is(Kind::sequence)) {
    const auto& sequence = *static_cast<const Sequence*>(data_.get());
    const auto rest = std::span(sequence.all()).subspan(sequence.consumed);
    const auto taken = rest.first(std::min(limit, rest.size()));
    result.assign(taken.begin(), taken.end());
    if (flavor_ == Flavor::generator) sequence.consumed += taken.size();
  }
  Sandbox::spend(result.size());
  return result;
}

bool Value::same_as(const Value& other) const {
  if (kind_ != other.kind_ || is(Kind::undefined)) return false;
  if (is_number()) return number() == other.number();
  return is(Kind::object) ? object_ == other.object_ : data_ == other.data_;
}

std::string Value::hash_key() const {
  Sandbox::spend_bytes(is(Kind::string) ? view().size() : bytes_per_step);
  if (is(Kind::string)) return std::string("s").append(view());
  if (is_integer()) return fmt::format("n{}", integer_);
  if (is(Kind::real)) {
    const bool equals_integer = real_ == std::floor(real_) && std::abs(real_) <= 0x1p63;
    return equals_integer ? fmt::format("n{:.0f}", real_ + 0.0) : fmt::format("n{}", real_);
  }
  if (is(Kind::object)) return fmt::format("o{}", static_cast<const void*>(object_));
  if (is(Kind::undefined) || is(Kind::none)) return is(Kind::none) ? "0" : "u";
  if (!is_tuple()) return "";
  std::string key = "t";
  for (const Value& item : items()) {
    const std::string part = item.hash_key();
    if (part.empty()) return "";
    Sandbox::spend_bytes(part.size());
    key += fmt::format("{}:{}", part.size(), part);
  }
  return key;
}

void Value::require_defined() const {
  if (!is(Kind::undefined)) return;
  if (!data_) raise("a value is undefined");
  raise("'{}' is undefined", base::printable(static_cast<const Text*>(data_.get())->view()));
}

void Value::reject(std::string_view expected) const {
  require_defined();
  raise("expected {}, but got {}", expected, type_name());
}

void Dict::set(Value key, Value value) {
  Sandbox::spend(6);
  std::string hashed = key.hash_key();
  if (hashed.empty()) raise("a {} cannot be a key", key.type_name());
  const auto [place, added] = places_.emplace(std::move(hashed), entries_.size());
  if (added) entries_.emplace_back(std::move(key), Value());
  entries_[place->second].second = std::move(value);
}

const Value* Dict::find(const Value& key) const {
  const auto place = places_.find(key.hash_key());
  return place == places_.end() ? nullptr : &entries_[place->second].second;
}

Items Dict::pairs() const {
  Items result;
  for (const auto& [key, value] : entries_) result.emplace_back(Items{key, value}, Flavor::tuple);
  return result;
}

const Value& Arguments::operator[](std::size_t index) const {
  static const Value absent = Value::absent();
  return index < positional.size() ? positional[index] : absent;
}

Value Arguments::take(std::string_view name) {
  Sandbox::spend(named.size());
  const auto found =
      std::find_if(named.begin(), named.end(), [&](const auto& one) { return one.first.view() == name; });
  if (found == named.end()) return Value::absent();
  Value value = std::move(found->second);
  named.erase(found);
  return value;
}

Value make_function(std::function<Value(const Arguments&)> body) { return Sandbox::make<Function>(std::move(body)); }

Value make_list(std::vector<Text> texts) {
  return Items(std::make_move_iterator(texts.begin()), std::make_move_iterator(texts.end()));
}

}  // namespace dunnock::chat::jinja
