#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace dunnock::constraint {

inline constexpr std::uint32_t last_code_point = 0x10FFFF;

struct CharRange {
  std::uint32_t first = 0;
  std::uint32_t last = 0;

  bool operator==(const CharRange&) const = default;
};

/// A set of Unicode characters, or of bytes. It never holds a surrogate.
class CharSet {
 public:
  CharSet() = default;
  /// The ranges may overlap and come in any order.
  explicit CharSet(std::vector<CharRange> ranges);
  CharSet(std::initializer_list<CharRange> ranges) : CharSet(std::vector(ranges)) {}

  static CharSet of(std::uint32_t code) { return CharSet(std::vector{CharRange{code, code}}); }
  static const CharSet& all();
  /// What stands for itself in a JSON string and also matches `.` in a pattern. Most tokens hold nothing else.
  static const CharSet& plain();
  /// A general category such as "Lu" or "Letter", or "Any" or "ASCII".
  static std::optional<CharSet> unicode_property(std::string_view name);

  /// Ascending, and with a gap between each two.
  std::span<const CharRange> ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool contains(std::uint32_t code) const;
  bool includes(const CharSet& other) const { return (*this & other) == other; }

  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const;
  CharSet operator~() const;
  bool operator==(const CharSet&) const = default;

 private:
  std::vector<CharRange> ranges_;
};

}  // namespace dunnock::constraint
