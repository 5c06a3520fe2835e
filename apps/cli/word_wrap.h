#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::cli {

struct Style {
  bool bold = false;
  bool dim = false;
  bool italic = false;
  bool code = false;

  bool operator==(const Style&) const = default;
};

/// Lays out text for a terminal as it arrives. It holds a word back until it knows which line the word goes on.
/// The text is valid UTF-8 with no control character but the tab.
class WordWrap {
 public:
  explicit WordWrap(std::size_t columns) : columns_(columns) {}

  /// Lines break at spaces, and between the wide characters of Chinese and Japanese. A word that is longer than a line
  /// stays whole, so that an address can still be copied.
  void write(std::string_view text, Style style);
  /// For code and tables, which the terminal may break where it likes.
  void write_unbroken(std::string_view text, Style style);

  /// Starts a line with `first`, and each line that it wraps to with `later`.
  void hang(std::string_view first, std::string_view later, Style style);
  void end_line();

  /// What is ready to print. It leaves no style turned on.
  std::string take();

 private:
  struct Letter {
    char32_t code;
    Style style;
  };

  void place_word();
  void switch_to(Style style);

  std::size_t columns_;
  std::string ready_;
  Style style_;  ///< That which `ready_` ends in.
  std::size_t column_ = 0;

  std::string margin_;
  Style margin_style_;
  std::size_t margin_width_ = 0;

  std::size_t spaces_ = 0;  ///< Before `word_`.
  std::vector<Letter> word_;
  std::size_t word_width_ = 0;
  bool inside_long_word_ = false;
  bool after_wide_ = false;
};

}  // namespace dunnock::cli
