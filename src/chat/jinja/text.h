#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/tokenizer.h"

namespace dunnock::chat::jinja {

/// Valid UTF-8 that knows which of its bytes are plain: from a message, and so never part of a control token.
class Text {
 public:
  static constexpr std::size_t npos = std::string_view::npos;

  Text() = default;
  explicit Text(std::string_view bytes, bool plain = false) { append(bytes, plain); }
  /// A copy is paid for like any other text.
  Text(const Text& other) { append(other); }
  Text(Text&& other) noexcept = default;
  Text& operator=(Text other) noexcept {
    bytes_.swap(other.bytes_);
    plain_.swap(other.plain_);
    return *this;
  }
  ~Text() = default;

  std::string_view view() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool is_plain(std::size_t at) const { return at < plain_.size() && plain_[at] != 0; }
  std::vector<TextRange> plain_ranges() const;

  Text& append(std::string_view bytes, bool plain = false);
  Text& append(const Text& other, std::size_t begin = 0, std::size_t end = npos);
  Text slice(std::size_t begin, std::size_t end = npos) const;

 private:
  std::string bytes_;
  std::string plain_;  ///< A flag for each byte. Those missing at the end are 0.
};

struct Character {
  char32_t code = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The characters of a text, for a range-based for loop.
class Characters {
 public:
  struct Iterator {
    std::string_view text;
    Character current;

    const Character& operator*() const { return current; }
    Iterator& operator++();
    bool operator!=(std::size_t end) const { return current.begin != end; }
  };

  explicit Characters(std::string_view text);
  Iterator begin() const { return ++Iterator{text_, {}}; }
  std::size_t end() const { return text_.size(); }

 private:
  std::string_view text_;
};

// Python's string algorithms. Lengths and widths count characters, and positions count bytes.

enum class Side : std::uint8_t { left, right, both };
enum class Case : std::uint8_t { lower, upper, swapped, capitalized, title };

bool is_space(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_word(char32_t code);
bool is_printable(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);

std::size_t count_characters(std::string_view text);

/// Where character number `index` starts, or the size of the text if it has fewer.
std::size_t position_of(std::string_view text, std::size_t index);

/// Where up to `limit` matches start, in ascending order. They do not overlap, and are sought from `side`.
std::vector<std::size_t> find_all(std::string_view text, std::string_view needle, std::size_t limit = Text::npos,
                                  Side side = Side::left);

/// What is left of `text` without the characters of `set` (by default, whitespace) at its sides.
TextRange stripped_range(std::string_view text, Side side, std::optional<std::string_view> set = {});
Text strip(const Text& text, Side side, std::optional<std::string_view> set = {});

std::vector<Text> split(const Text& text, std::string_view separator, std::size_t limit, Side side);
std::vector<Text> split_words(const Text& text, std::size_t limit, Side side);
std::vector<Text> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, std::string_view old, const Text& replacement, std::size_t limit = Text::npos);
Text repeat(const Text& text, std::int64_t count);
Text change_case(const Text& text, Case wanted);

/// Adds `fill` at `side` until the text is `width` long.
Text pad(const Text& text, std::int64_t width, Side side, const Text& fill = Text(" "));
Text escape_html(const Text& text);

}  // namespace dunnock::chat::jinja
