#include "formats/gguf_cursor.h"

#include <array>

#include "base/fail.h"

namespace dunnock::formats {
namespace {

constexpr std::size_t max_array_depth = 8;
/// Far above any header's strings and arrays, so a greater length is damage, not a short file.
constexpr std::uint64_t max_length = std::uint64_t{1} << 32;

}  // namespace

GgufType GgufCursor::type() {
  const auto number = read<std::uint32_t>();
  if (number > static_cast<std::uint32_t>(GgufType::f64)) {
    reject(fmt::format("unknown metadata type {} before byte {}", number, offset_));
  }
  return static_cast<GgufType>(number);
}

std::string_view GgufCursor::value(GgufType type) {
  const std::size_t start = offset_;
  skip(type, 1, 0);
  return file_->text().substr(start, offset_ - start);
}

void GgufCursor::skip(GgufType type, std::uint64_t count, std::size_t depth) {
  constexpr std::array<std::size_t, 13> sizes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  if (count > max_length) reject_length(count);
  if (depth > max_array_depth) reject(fmt::format("arrays nest deeper than {} levels", max_array_depth));
  if (type == GgufType::string) {
    for (; count > 0; --count) string();
  } else if (type == GgufType::array) {
    for (; count > 0; --count) {
      const GgufType item = this->type();
      skip(item, read<std::uint64_t>(), depth + 1);
    }
  } else {
    take(count * sizes.at(static_cast<std::size_t>(type)));
  }
}

void GgufCursor::reject(std::string_view problem) const {
  fail(ErrorKind::bad_file, "{} is damaged: {}", file_->path().string(), problem);
}

void GgufCursor::reject_length(std::uint64_t count) const {
  if (count <= max_length) require_size(*file_, offset_ + count);
  reject(fmt::format("impossible length {} before byte {}", count, offset_));
}

}  // namespace dunnock::formats
