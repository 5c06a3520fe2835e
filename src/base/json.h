#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "dunnock/error.h"

namespace dunnock::base {

struct JsonDocument;
struct JsonMember;
template <class Item>
class JsonRange;

enum class JsonKind : std::uint8_t { null, boolean, number, string, array, object };

struct JsonOptions {
  std::string name = "JSON";              ///< What errors call the document. `Json::load` uses the path.
  ErrorKind error = ErrorKind::bad_file;  ///< The kind of every error about it.
  std::size_t max_bytes = std::size_t{256} << 20;
  std::size_t max_depth = 256;
  bool non_finite = false;       ///< Accept NaN and Infinity as Python writes them. `Json::load` always does.
  bool lone_surrogates = false;  ///< Read the escape of half a surrogate pair as U+FFFD. JavaScript cuts texts so.
};

/// A read-only JSON value. Copies are cheap and keep the document alive, and with it every view of its strings.
/// A getter that meets the wrong kind throws an error that names the document and the place.
///
///     const Json config = Json::load(folder / "config.json");
///     const auto layers = config.at("num_hidden_layers").as<std::size_t>();
///     const auto theta = config.get("rope_theta", 10000.0);
///     for (const auto& [key, value] : config.members()) ...
class Json {
 public:
  Json();  ///< null

  static Json parse(std::string_view text, const JsonOptions& options = {});
  /// Reads the file as `read_text_file` does.
  static Json load(const std::filesystem::path& path, JsonOptions options = {});
  static std::optional<Json> load_if_present(const std::filesystem::path& path);

  JsonKind kind() const;
  bool is_null() const { return kind() == JsonKind::null; }
  bool is_bool() const { return kind() == JsonKind::boolean; }
  bool is_number() const { return kind() == JsonKind::number; }
  bool is_string() const { return kind() == JsonKind::string; }
  bool is_array() const { return kind() == JsonKind::array; }
  bool is_object() const { return kind() == JsonKind::object; }
  /// A number that is written without fraction or exponent and fits 64 bits, signed or unsigned.
  bool is_integer() const;
  /// Null, false, or an array or object with nothing in it: how a setting is left unused.
  bool is_off() const;

  bool as_bool() const;
  std::int64_t as_int() const;  ///< Exact. Whole floats such as 2.0 count.
  std::uint64_t as_uint() const;
  double as_double() const;
  std::string_view as_string() const;
  /// As bool, an integer type (range-checked), a floating-point type, std::string or std::string_view.
  template <class T>
  T as() const;

  /// The number of items of an array or members of an object.
  std::size_t size() const;
  Json at(std::size_t index) const;
  JsonRange<Json> items() const;

  /// Members keep the order of the text. A repeated key keeps its first place and its last value, as in Python.
  JsonRange<JsonMember> members() const;
  JsonMember member(std::size_t index) const;
  /// Looks a key up in constant time. An explicit null is found like any other value.
  std::optional<Json> find(std::string_view key) const;
  bool contains(std::string_view key) const { return find(key).has_value(); }
  Json at(std::string_view key) const;  ///< Throws if the key is missing.
  /// The member, or nothing if it is missing or null.
  std::optional<Json> get(std::string_view key) const;
  /// The member as a T, or `fallback` if it is missing or null.
  template <class T>
  T get(std::string_view key, T fallback) const {
    const auto value = get(key);
    return value ? value->as<T>() : std::move(fallback);
  }
  std::string_view get(std::string_view key, const char* fallback) const {
    return get<std::string_view>(key, fallback);
  }

  /// The place in the document as a JSON pointer: "/model/merges/3", and "" for the root.
  std::string path() const;
  /// The same for two values if and only if they are the same place in one document.
  const void* identity() const;
  /// Compact text. Fractions and very large integers keep the spelling that they came with.
  std::string dump() const;
  /// Throws "DOCUMENT: PATH: problem", by default of the document's own error kind.
  [[noreturn]] void reject(std::string_view problem, std::optional<ErrorKind> kind = {}) const;

  /// Equality as JSON Schema has it: 1 equals 1.0, and the order of members does not count.
  bool operator==(const Json& other) const;

 private:
  Json(std::shared_ptr<const JsonDocument> document, std::uint32_t node)
      : document_(std::move(document)), node_(node) {}

  void require(JsonKind wanted) const;
  [[noreturn]] void reject_range() const;

  std::shared_ptr<const JsonDocument> document_;
  std::uint32_t node_ = 0;
};

struct JsonMember {
  std::string_view key = {};
  Json value = {};
};

/// The items of an array or the members of an object, for a range-based for loop.
template <class Item>
class JsonRange {
 public:
  struct Iterator {
    const Json* container;
    std::size_t index;

    Item operator*() const {
      if constexpr (std::is_same_v<Item, Json>) {
        return container->at(index);
      } else {
        return container->member(index);
      }
    }
    Iterator& operator++() {
      ++index;
      return *this;
    }
    bool operator==(const Iterator&) const = default;
  };

  explicit JsonRange(Json container) : container_(std::move(container)) {}

  Iterator begin() const { return {&container_, 0}; }
  Iterator end() const { return {&container_, container_.size()}; }

 private:
  Json container_;
};

template <class T>
T Json::as() const {
  if constexpr (std::is_same_v<T, bool>) {
    return as_bool();
  } else if constexpr (std::is_integral_v<T>) {
    const auto value = [this] {
      if constexpr (std::is_signed_v<T>) {
        return as_int();
      } else {
        return as_uint();
      }
    }();
    if (!std::in_range<T>(value)) reject_range();
    return static_cast<T>(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(as_double());
  } else {
    return T(as_string());
  }
}

}  // namespace dunnock::base
