#include "base/json.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/json_document.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::base {
namespace {

using Number = JsonDocument::Number;

std::string_view kind_name(JsonKind kind) {
  constexpr std::array names = {"null", "true or false", "a number", "a string", "an array", "an object"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string describe(const Json& value) {
  return value.is_array() || value.is_object() ? std::string(kind_name(value.kind())) : printable(value.dump(), 60);
}

std::string pointer_step(std::string_view key) {
  std::string step = "/";
  for (const char letter : key) {
    if (letter == '~' || letter == '/') {
      step += letter == '~' ? "~0" : "~1";
    } else {
      step += letter;
    }
  }
  return step;
}

/// The value of a number that is written as a real, such as 2.0 or 1e6, if it is whole.
double whole_value(const Json& number) {
  const double value = number.as_double();
  if (value != std::floor(value)) number.reject("expected an integer, got " + describe(number));
  return value;
}

bool same_number(const Json& left, const Json& right) {
  if (left.as_double() != right.as_double()) return false;
  if (!left.is_integer() && !right.is_integer()) return true;
  // Doubles cannot tell large integers apart.
  if (left.as_double() < 0) return left.as_int() == right.as_int();
  if (left.as_double() >= 0x1p64 && left.is_integer() != right.is_integer()) return false;
  return left.as_uint() == right.as_uint();
}

/// Into one writer, so that deep nesting copies no text twice.
void write(const Json& value, JsonWriter& out) {
  if (value.is_array()) {
    out.begin_array();
    for (const Json& item : value.items()) write(item, out);
    out.end_array();
  } else if (value.is_object()) {
    out.begin_object();
    for (const auto& [key, member] : value.members()) write(member, out.key(key));
    out.end_object();
  } else {
    out.raw(value.dump());
  }
}

}  // namespace

std::size_t JsonDocument::slot(std::span<const std::uint32_t> table, std::span<const std::uint32_t> members,
                               std::string_view key) const {
  const std::size_t mask = table.size() - 1;
  std::size_t index = KeyHash()(key) & mask;
  while (table[index] != 0 && key_of(members[table[index] - 1]) != key) index = (index + 1) & mask;
  return index;
}

std::size_t JsonDocument::position(std::span<const std::uint32_t> members, std::string_view key) const {
  std::size_t index = 0;
  while (index < members.size() && key_of(members[index]) != key) ++index;
  return index;
}

Json::Json() {
  static const Json null = parse("null");
  document_ = null.document_;
}

JsonKind Json::kind() const { return document_->nodes[node_].kind; }

bool Json::is_integer() const { return is_number() && document_->nodes[node_].number != Number::real; }

bool Json::is_off() const {
  if (is_array() || is_object()) return size() == 0;
  return is_null() || (is_bool() && !as_bool());
}

bool Json::as_bool() const {
  require(JsonKind::boolean);
  return document_->nodes[node_].bits != 0;
}

std::int64_t Json::as_int() const {
  if (is_integer()) {
    const auto& node = document_->nodes[node_];
    if (node.number == Number::natural && !std::in_range<std::int64_t>(node.bits)) reject_range();
    return static_cast<std::int64_t>(node.bits);
  }
  const double value = whole_value(*this);
  if (value < -0x1p63 || value >= 0x1p63) reject_range();
  return static_cast<std::int64_t>(value);
}

std::uint64_t Json::as_uint() const {
  if (as_double() < 0) reject("expected an integer of 0 or more, got " + describe(*this));
  if (is_integer()) return document_->nodes[node_].bits;
  const double value = whole_value(*this);
  if (value >= 0x1p64) reject_range();
  return static_cast<std::uint64_t>(value);
}

double Json::as_double() const {
  require(JsonKind::number);
  const auto& node = document_->nodes[node_];
  if (node.number == Number::real) return std::bit_cast<double>(node.bits);
  if (node.number == Number::negative) return static_cast<double>(static_cast<std::int64_t>(node.bits));
  return static_cast<double>(node.bits);
}

std::string_view Json::as_string() const {
  require(JsonKind::string);
  return document_->string(node_);
}

std::size_t Json::size() const {
  if (!is_object()) require(JsonKind::array);
  return document_->nodes[node_].size;
}

Json Json::at(std::size_t index) const {
  require(JsonKind::array);
  if (index >= size()) reject(fmt::format("expected at least {} items, got {}", index + 1, size()));
  return {document_, document_->children(document_->nodes[node_])[index]};
}

JsonRange<Json> Json::items() const {
  require(JsonKind::array);
  return JsonRange<Json>(*this);
}

JsonRange<JsonMember> Json::members() const {
  require(JsonKind::object);
  return JsonRange<JsonMember>(*this);
}

JsonMember Json::member(std::size_t index) const {
  require(JsonKind::object);
  if (index >= size()) reject(fmt::format("expected at least {} members, got {}", index + 1, size()));
  const std::uint32_t value = document_->children(document_->nodes[node_])[index];
  return {document_->key_of(value), {document_, value}};
}

std::optional<Json> Json::find(std::string_view key) const {
  require(JsonKind::object);
  const auto& node = document_->nodes[node_];
  const auto members = document_->children(node);
  const std::span table(members.data() + members.size(), node.bits);
  const std::size_t position =
      table.empty() ? document_->position(members, key) : table[document_->slot(table, members, key)] - std::size_t{1};
  if (position >= members.size()) return std::nullopt;
  return Json(document_, members[position]);
}

Json Json::at(std::string_view key) const {
  auto value = find(key);
  if (!value) reject(fmt::format("\"{}\" is missing", printable(key)));
  return std::move(*value);
}

std::optional<Json> Json::get(std::string_view key) const {
  auto value = find(key);
  if (value && value->is_null()) return std::nullopt;
  return value;
}

std::string Json::path() const {
  if (node_ == 0) return {};
  const Json parent(document_, document_->nodes[node_].parent);
  if (parent.is_object()) return parent.path() + pointer_step(document_->key_of(node_));
  const auto items = document_->children(document_->nodes[parent.node_]);
  return fmt::format("{}/{}", parent.path(), std::lower_bound(items.begin(), items.end(), node_) - items.begin());
}

const void* Json::identity() const { return &document_->nodes[node_]; }

std::string Json::dump() const {
  switch (kind()) {
    case JsonKind::null:
      return "null";
    case JsonKind::boolean:
      return as_bool() ? "true" : "false";
    case JsonKind::number:
      if (!is_integer()) return std::string(document_->string(node_));
      return as_double() < 0 ? std::to_string(as_int()) : std::to_string(as_uint());
    case JsonKind::string:
      return json_quote(as_string());
    case JsonKind::array:
    case JsonKind::object:
      break;
  }
  JsonWriter out;
  write(*this, out);
  return out.text();
}

void Json::reject(std::string_view problem, std::optional<ErrorKind> kind) const {
  const std::string place = node_ == 0 ? "" : printable(path(), 300) + ": ";
  fail(kind.value_or(document_->error), "{}: {}{}", document_->name, place, problem);
}

bool Json::operator==(const Json& other) const {
  if (kind() != other.kind()) return false;
  if (is_null()) return true;
  if (is_bool()) return as_bool() == other.as_bool();
  if (is_number()) return same_number(*this, other);
  if (is_string()) return as_string() == other.as_string();
  if (size() != other.size()) return false;
  for (std::size_t i = 0; i < size(); ++i) {
    const bool same = is_array() ? at(i) == other.at(i) : other.find(member(i).key) == member(i).value;
    if (!same) return false;
  }
  return true;
}

void Json::require(JsonKind wanted) const {
  if (kind() != wanted) reject(fmt::format("expected {}, got {}", kind_name(wanted), describe(*this)));
}

void Json::reject_range() const { reject(describe(*this) + " is out of range"); }

}  // namespace dunnock::base
