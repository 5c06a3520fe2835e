#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dunnock::constraint {

/// Watches how a JSON text is laid out, to guess the whitespace that comes next.
class JsonLayout {
 public:
  void read(std::string_view bytes);

  bool in_string() const { return in_string_; }
  /// The whitespace that is likely still to come before the byte `next`, or nothing if there is no telling.
  std::optional<std::string> gap_before(char next) const;

 private:
  enum Position : std::uint8_t {
    object_start,
    array_start,
    object_comma,
    array_comma,
    colon,
    object_end,
    array_end,
    other
  };

  struct Gap {
    bool has_return = false;
    bool breaks_line = false;
    char blank = ' ';
    std::uint32_t blanks = 0;
  };

  void read_outside_string(char byte);
  Position position_before(char next) const;
  std::uint32_t depth_at(Position position) const;
  std::optional<Gap> usual_gap(Position position) const;

  std::array<std::optional<Gap>, other + 1> seen_ = {};  ///< The last of each kind, with blanks for one level.
  Gap current_ = {};
  std::uint64_t arrays_ = 0;  ///< One bit for each open container, the innermost lowest.
  std::uint32_t depth_ = 0;
  char previous_ = '\0';  ///< The last byte that was no whitespace.
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace dunnock::constraint
