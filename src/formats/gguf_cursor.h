#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/os/input_file.h"
#include "formats/blocks.h"
#include "formats/gguf.h"

namespace dunnock::formats {

inline constexpr std::string_view gguf_magic = "GGUF";
inline constexpr std::size_t gguf_alignment = 32;  ///< Of tensor data, unless the file states another.
inline constexpr std::size_t gguf_max_dimensions = 4;

/// Reads a GGUF's header from front to back, and never past the end of the file.
class GgufCursor {
 public:
  /// Starts at the file's first byte. A view that it returns is valid until it reads again.
  explicit GgufCursor(const base::InputFile& file) : file_(&file) {}
  /// Goes through a value of the file that has been checked and copied.
  GgufCursor(const base::InputFile& file, std::string_view value) : file_(&file), rest_(value) {}
  GgufCursor(const GgufCursor&) = delete;
  GgufCursor& operator=(const GgufCursor&) = delete;

  std::size_t offset() const { return offset_; }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refill(count);
    const std::string_view bytes = rest_.substr(0, count);
    skip_bytes(count);
    return bytes;
  }
  void skip_bytes(std::uint64_t count) {
    if (count > rest_.size()) require(count);
    rest_.remove_prefix(std::min<std::size_t>(count, rest_.size()));
    offset_ += count;
  }
  template <class T>
  T read() {
    return load_block<T>(reinterpret_cast<const std::byte*>(take(sizeof(T)).data()));
  }
  GgufType type();
  /// Passes over a value of the file, checks all that it holds, and returns its bytes.
  std::string copy_value(GgufType type);
  /// Passes over an item of a copied value, and returns its bytes.
  std::string_view item(GgufType type);

  /// Throws "FILE is damaged: problem".
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  void skip(GgufType type, std::uint64_t count, std::size_t depth);
  void require(std::uint64_t count) const;
  void refill(std::uint64_t count);

  const base::InputFile* file_;
  std::string buffer_;
  std::string_view rest_;  ///< The bytes from `offset_` on that are in memory.
  std::size_t offset_ = 0;
};

}  // namespace dunnock::formats
