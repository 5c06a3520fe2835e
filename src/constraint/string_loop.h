#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace dunnock::constraint {

/// Watches the strings of a JSON text for a phrase that comes over and over. Each repeat makes a model surer of the
/// next, so it would never end that string by itself.
class StringLoop {
 public:
  void read(std::string_view bytes) {
    for (const char byte : bytes) {
      if (byte == '"' && !escaped_) {
        in_string_ = !in_string_;
        tail_.clear();
      } else if (in_string_) {
        escaped_ = !escaped_ && byte == '\\';
        tail_ += byte;
      }
    }
    if (tail_.size() > 2 * longest_loop) tail_.erase(0, tail_.size() - longest_loop);
  }

  /// Whether the text ends in such a loop, at a place where a quote would end the string.
  bool is_stuck() const {
    if (escaped_ || tail_.size() < shortest_loop) return false;
    const std::string_view tail = tail_;
    for (std::size_t period = 2; period <= longest_phrase && period * repeats <= tail.size(); ++period) {
      const std::string_view loop = tail.substr(tail.size() - std::max(shortest_loop, period * repeats));
      if (loop.ends_with(loop.substr(0, loop.size() - period))) return has_words(loop.substr(0, period));
    }
    return false;
  }

 private:
  static constexpr std::size_t repeats = 8;
  static constexpr std::size_t shortest_loop = 512;
  static constexpr std::size_t longest_phrase = 256;
  static constexpr std::size_t longest_loop = repeats * longest_phrase;

  /// Padding, rules, rows of numbers and encoded data repeat for good reasons.
  static bool has_words(std::string_view phrase) {
    const auto is_letter = [](char byte) { return (byte | ' ') >= 'a' && (byte | ' ') <= 'z'; };
    const auto is_wide = [](char byte) { return static_cast<unsigned char>(byte) >= 0x80; };
    const auto both_letters = [&](char a, char b) { return is_letter(a) && is_letter(b); };
    // Some scripts have no spaces. One or two of their characters may be a rule.
    constexpr std::ptrdiff_t two_characters = 6;
    const bool has_spaced_word =
        phrase.find(' ') != std::string_view::npos && std::ranges::adjacent_find(phrase, both_letters) != phrase.end();
    return has_spaced_word || std::ranges::count_if(phrase, is_wide) > two_characters;
  }

  std::string tail_;  ///< The end of the open string, as it is spelled.
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace dunnock::constraint
