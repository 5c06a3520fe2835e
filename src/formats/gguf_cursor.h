#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/mapped_file.h"
#include "formats/blocks.h"
#include "formats/gguf.h"

namespace dunnock::formats {

inline constexpr std::string_view gguf_magic = "GGUF";
inline constexpr std::size_t gguf_alignment = 32;  ///< Of tensor data, unless the file states another.
inline constexpr std::size_t gguf_max_dimensions = 4;

/// Reads a GGUF's header from front to back, and never past the end of the file.
class GgufCursor {
 public:
  GgufCursor(const base::MappedFile& file, const char* start)
      : file_(&file), offset_(static_cast<std::size_t>(start - file.text().data())) {}

  std::size_t offset() const { return offset_; }

  std::string_view take(std::uint64_t count) {
    if (count > file_->size() - offset_) reject_length(count);
    offset_ += count;
    return {file_->text().data() + offset_ - count, count};
  }
  template <class T>
  T read() {
    return load_block<T>(reinterpret_cast<const std::byte*>(take(sizeof(T)).data()));
  }
  std::string_view string() { return take(read<std::uint64_t>()); }
  GgufType type();
  /// Passes over a value, checks all that it holds, and returns its bytes.
  std::string_view value(GgufType type);

  /// Throws "FILE is damaged: problem".
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  void skip(GgufType type, std::uint64_t count, std::size_t depth);
  [[noreturn]] void reject_length(std::uint64_t count) const;

  const base::MappedFile* file_;
  std::size_t offset_;
};

}  // namespace dunnock::formats
