#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "formats/tensors.h"

namespace dunnock::formats {

/// The type of a metadata value. The numbers are GGUF's.
enum class GgufType : std::uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

/// One metadata entry. It and its strings are valid as long as a copy of its Gguf lives.
/// A getter that meets the wrong type throws an error that names the file and the key.
class GgufValue {
 public:
  GgufValue(const base::InputFile& file, std::string_view key, GgufType type, std::string_view bytes)
      : file_(&file), key_(key), type_(type), bytes_(bytes) {}

  std::string_view key() const { return key_; }
  GgufType type() const { return type_; }
  bool is_array() const { return type_ == GgufType::array; }
  /// As stored, after the type.
  std::string_view bytes() const { return bytes_; }

  bool as_bool() const;
  std::int64_t as_int() const;  ///< Of any integer type.
  double as_double() const;     ///< Of any number type.
  std::string_view as_string() const;
  /// As bool, an integer type (range-checked), a floating-point type, std::string or std::string_view.
  template <class T>
  T as() const {
    if constexpr (std::is_same_v<T, bool>) {
      return as_bool();
    } else if constexpr (std::is_integral_v<T>) {
      if (!std::in_range<T>(as_int())) reject(std::to_string(as_int()) + " is out of range");
      return static_cast<T>(as_int());
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(as_double());
    } else {
      return T(as_string());
    }
  }

  /// The length of an array.
  std::size_t size() const;
  std::vector<std::string_view> strings() const;
  std::vector<std::int64_t> integers() const;  ///< Booleans count as 0 and 1.
  std::vector<float> floats() const;

  /// Throws "FILE: KEY: problem".
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  template <class T, class Getter>
  std::vector<T> items(Getter getter) const;
  [[noreturn]] void reject_type(std::string_view wanted) const;

  const base::InputFile* file_;
  std::string_view key_;
  GgufType type_;
  std::string_view bytes_;
};

/// A GGUF model of version 2 or 3: its metadata, and its tensors if it has any.
class Gguf {
 public:
  enum class Parts : std::uint8_t { all, first };

  /// Any part of a split model stands for the whole. The first part alone has all the metadata.
  explicit Gguf(const std::filesystem::path& path, Parts parts = Parts::all);
  /// A file that has no others beside it, and so cannot be a part.
  explicit Gguf(std::shared_ptr<const base::InputFile> file);
  /// The tensors are only listed, so the file may be a download that has just begun.
  static Gguf header(std::shared_ptr<const base::InputFile> file);

  const std::filesystem::path& path() const;
  const Tensors& tensors() const { return tensors_; }

  /// In the order of the file, until one is changed.
  const std::vector<GgufValue>& metadata() const { return metadata_; }
  const GgufValue* find(std::string_view key) const;
  bool contains(std::string_view key) const { return find(key) != nullptr; }
  const GgufValue& at(std::string_view key) const;
  template <class T>
  T get(std::string_view key, T fallback) const {
    const GgufValue* value = find(key);
    return value != nullptr ? value->as<T>() : std::move(fallback);
  }
  std::string_view get(std::string_view key, const char* fallback) const {
    return get<std::string_view>(key, fallback);
  }

  // These change this view and never the file. Pointers to values and tensors do not outlive them.
  void set(std::string_view key, std::string_view text);
  void set(std::string_view key, std::uint64_t number);
  void erase(std::string_view key);
  /// A value that is under `to` already wins.
  void rename_key(std::string_view from, std::string_view to);
  /// Renames the tensor `from`, and those of that name in each layer ("blk.N.").
  void rename_tensors(std::string_view from, std::string_view to);

 private:
  Gguf() = default;
  void put(std::string_view key, GgufType type, std::string bytes);
  void read_part(std::shared_ptr<const base::InputFile> file, bool has_data = true);

  std::shared_ptr<const base::InputFile> file_;
  /// The keys and values that `metadata_` points into.
  std::shared_ptr<std::deque<std::string>> texts_ = std::make_shared<std::deque<std::string>>();
  std::vector<GgufValue> metadata_;
  std::map<std::string_view, std::size_t> index_;
  Tensors tensors_;
};

/// The names of all parts if `name` is like "model-00002-of-00003.gguf", else `name` alone.
std::vector<std::string> gguf_part_names(std::string_view name);

}  // namespace dunnock::formats
