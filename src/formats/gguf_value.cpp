#include <array>

#include "base/fail.h"
#include "base/utf8.h"
#include "formats/gguf.h"
#include "formats/gguf_cursor.h"

namespace dunnock::formats {

bool GgufValue::as_bool() const {
  if (type_ != GgufType::boolean) reject_type("a boolean");
  if (bytes_[0] != 0 && bytes_[0] != 1) reject("a boolean must be 0 or 1");
  return bytes_[0] == 1;
}

std::int64_t GgufValue::as_int() const {
  GgufCursor in(*file_, bytes_);
  switch (type_) {
    case GgufType::u8:
      return in.read<std::uint8_t>();
    case GgufType::i8:
      return in.read<std::int8_t>();
    case GgufType::u16:
      return in.read<std::uint16_t>();
    case GgufType::i16:
      return in.read<std::int16_t>();
    case GgufType::u32:
      return in.read<std::uint32_t>();
    case GgufType::i32:
      return in.read<std::int32_t>();
    case GgufType::i64:
      return in.read<std::int64_t>();
    case GgufType::u64: {
      const auto value = in.read<std::uint64_t>();
      if (!std::in_range<std::int64_t>(value)) reject(std::to_string(value) + " is out of range");
      return static_cast<std::int64_t>(value);
    }
    default:
      reject_type("an integer");
  }
}

double GgufValue::as_double() const {
  GgufCursor in(*file_, bytes_);
  if (type_ == GgufType::f32) return in.read<float>();
  if (type_ == GgufType::f64) return in.read<double>();
  if (type_ == GgufType::boolean || type_ == GgufType::string || is_array()) reject_type("a number");
  return static_cast<double>(as_int());
}

std::string_view GgufValue::as_string() const {
  if (type_ != GgufType::string) reject_type("a string");
  return bytes_.substr(sizeof(std::uint64_t));
}

std::size_t GgufValue::size() const {
  if (!is_array()) reject_type("an array");
  GgufCursor in(*file_, bytes_);
  in.type();
  return in.read<std::uint64_t>();
}

template <class T, class Getter>
std::vector<T> GgufValue::items(Getter getter) const {
  constexpr std::size_t max_items = 1 << 24;
  if (size() > max_items) reject(fmt::format("{} items are more than the limit of {}", size(), max_items));
  GgufCursor in(*file_, bytes_);
  const GgufType type = in.type();
  std::vector<T> result(in.read<std::uint64_t>());
  for (T& item : result) item = getter(GgufValue(*file_, key_, type, in.item(type)));
  return result;
}

std::vector<std::string_view> GgufValue::strings() const {
  return items<std::string_view>([](const GgufValue& item) { return item.as_string(); });
}

std::vector<std::int64_t> GgufValue::integers() const {
  return items<std::int64_t>([](const GgufValue& item) {
    return item.type() == GgufType::boolean ? static_cast<std::int64_t>(item.as_bool()) : item.as_int();
  });
}

std::vector<float> GgufValue::floats() const {
  return items<float>([](const GgufValue& item) { return item.as<float>(); });
}

void GgufValue::reject(std::string_view problem) const {
  fail(ErrorKind::bad_file, "{}: {}: {}", file_->path().string(), base::printable(key_), problem);
}

void GgufValue::reject_type(std::string_view wanted) const {
  constexpr std::array names = {"uint8", "int8",   "uint16", "int16",  "uint32", "int32",  "float32",
                                "bool",  "string", "array",  "uint64", "int64",  "float64"};
  reject(fmt::format("expected {}, got {}", wanted, names.at(static_cast<std::size_t>(type_))));
}

}  // namespace dunnock::formats
