#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace dunnock::batch {

/// Fills some of a buffer and returns how much, which is 0 only at the end.
using ByteSource = std::function<std::size_t(std::span<char>)>;

struct Line {
  std::size_t number = 0;  ///< From 1.
  std::string text = {};   ///< Without its ending, and not checked to be UTF-8. Empty if it is too long.
  bool too_long = false;
  bool odd_quotes = false;  ///< Whether it has an odd number of `"`, so that it opens or closes a cell of a CSV.
};

/// Splits text at LF, CRLF or CR. A byte order mark is dropped, and UTF-16 that starts with one is converted.
class LineReader {
 public:
  /// `name` is for errors.
  LineReader(ByteSource source, std::string name, std::size_t max_bytes);

  std::optional<Line> next();

  /// The line that the `index`th call of `next` from here would return, or null.
  const Line* peek(std::size_t index);

  /// Makes `line` the next one again.
  void put_back(Line line) { ahead_.push_front(std::move(line)); }

  const std::string& name() const { return name_; }
  std::size_t max_bytes() const { return max_bytes_; }
  bool has_byte_order_mark() const { return !mark_.empty(); }

 private:
  bool read_more();
  bool refill();
  std::optional<Line> read_line();

  ByteSource source_;
  std::string name_;
  std::size_t max_bytes_;
  std::string mark_;
  std::string bytes_;  ///< Read, and not yet converted.
  std::string text_;
  std::size_t position_ = 0;  ///< In `text_`.
  std::size_t lines_ = 0;
  bool after_return_ = false;
  bool ended_ = false;
  std::deque<Line> ahead_;
};

}  // namespace dunnock::batch
