#include "formats/gguf_cursor.h"

#include <array>

#include "base/fail.h"

namespace dunnock::formats {
namespace {

constexpr std::size_t max_array_depth = 8;
/// Far above any header's strings and arrays, so a greater length is damage, not a short file.
constexpr std::uint64_t max_length = std::uint64_t{1} << 32;
constexpr std::size_t max_gguf_header_bytes = std::size_t{256} << 20;
constexpr std::size_t buffer_bytes = std::size_t{64} << 10;

}  // namespace

GgufType GgufCursor::type() {
  const auto number = read<std::uint32_t>();
  if (number > static_cast<std::uint32_t>(GgufType::f64)) {
    reject(fmt::format("unknown metadata type {} before byte {}", number, offset_));
  }
  return static_cast<GgufType>(number);
}

std::string GgufCursor::copy_value(GgufType type) {
  const std::size_t start = offset_;
  skip(type, 1, 0);
  return file_->text(start, offset_ - start);
}

std::string_view GgufCursor::item(GgufType type) {
  const std::string_view before = rest_;
  skip(type, 1, 0);
  return before.substr(0, before.size() - rest_.size());
}

void GgufCursor::skip(GgufType type, std::uint64_t count, std::size_t depth) {
  constexpr std::array<std::size_t, 13> sizes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  if (count > max_length) require(count);
  if (depth > max_array_depth) reject(fmt::format("arrays nest deeper than {} levels", max_array_depth));
  if (type == GgufType::string) {
    for (; count > 0; --count) skip_bytes(read<std::uint64_t>());
  } else if (type == GgufType::array) {
    for (; count > 0; --count) {
      const GgufType item = this->type();
      skip(item, read<std::uint64_t>(), depth + 1);
    }
  } else {
    skip_bytes(count * sizes.at(static_cast<std::size_t>(type)));
  }
}

void GgufCursor::reject(std::string_view problem) const {
  fail(ErrorKind::bad_file, "{} is damaged: {}", file_->path().string(), problem);
}

void GgufCursor::require(std::uint64_t count) const {
  if (count > max_length) reject(fmt::format("impossible length {} before byte {}", count, offset_));
  require_size(*file_, offset_ + count);
  if (offset_ + count <= max_gguf_header_bytes) return;
  fail(ErrorKind::bad_file, "the header of {} has at least {} bytes, and the limit is {}", file_->path().string(),
       offset_ + count, max_gguf_header_bytes);
}

void GgufCursor::refill(std::uint64_t count) {
  require(count);
  buffer_ = file_->text(offset_, std::min(std::max<std::size_t>(count, buffer_bytes), max_gguf_header_bytes - offset_));
  rest_ = buffer_;
}

}  // namespace dunnock::formats
