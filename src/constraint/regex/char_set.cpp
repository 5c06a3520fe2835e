#include "constraint/regex/char_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace dunnock::constraint {
namespace {

constexpr CharRange surrogates = {0xD800, 0xDFFF};

/// The ranges of each general category, by its two-letter name.
const std::map<std::string_view, std::vector<CharRange>>& categories() {
  static const auto table = [] {
    std::map<std::string_view, std::vector<CharRange>> ranges;
    const auto category = [](std::uint32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); };
    for (std::uint32_t first = 0, last = 0; first <= last_code_point; first = ++last) {
      const auto current = category(first);
      while (last < last_code_point && category(last + 1) == current) ++last;
      ranges[utf8proc_category_string(static_cast<utf8proc_int32_t>(first))].push_back({first, last});
    }
    return ranges;
  }();
  return table;
}

std::string_view short_category_name(std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 12> long_names = {{
      {"Letter", "L"},
      {"Uppercase_Letter", "Lu"},
      {"Lowercase_Letter", "Ll"},
      {"Mark", "M"},
      {"Number", "N"},
      {"Decimal_Number", "Nd"},
      {"digit", "Nd"},
      {"Punctuation", "P"},
      {"Symbol", "S"},
      {"Separator", "Z"},
      {"Control", "Cc"},
      {"Other", "C"},
  }};
  for (const auto& [full, brief] : long_names) {
    if (name == full) return brief;
  }
  return name;
}

}  // namespace

CharSet::CharSet(std::vector<CharRange> ranges) {
  std::sort(ranges.begin(), ranges.end(), [](CharRange a, CharRange b) { return a.first < b.first; });
  const auto append = [this](std::uint32_t first, std::uint32_t last) {
    if (first > last) return;
    if (!ranges_.empty() && first <= ranges_.back().last + 1) {
      ranges_.back().last = std::max(ranges_.back().last, last);
    } else {
      ranges_.push_back({first, last});
    }
  };
  for (const auto [first, last] : ranges) append(first, std::min(last, surrogates.first - 1));
  for (const auto [first, last] : ranges) append(std::max(first, surrogates.last + 1), std::min(last, last_code_point));
}

const CharSet& CharSet::all() {
  static const CharSet set = ~CharSet();
  return set;
}

const CharSet& CharSet::plain() {
  static const CharSet set = ~CharSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}, {0x2028, 0x2029}};
  return set;
}

std::optional<CharSet> CharSet::unicode_property(std::string_view name) {
  if (name == "Any") return all();
  if (name == "ASCII") return CharSet{{0, 0x7F}};
  name = short_category_name(name);
  std::vector<CharRange> ranges;
  for (const auto& [category, members] : categories()) {
    if (!name.empty() && category.starts_with(name)) ranges.insert(ranges.end(), members.begin(), members.end());
  }
  if (ranges.empty()) return {};
  return CharSet(std::move(ranges));
}

bool CharSet::contains(std::uint32_t code) const {
  const auto range = std::partition_point(ranges_.begin(), ranges_.end(), [&](CharRange r) { return r.last < code; });
  return range != ranges_.end() && range->first <= code;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> ranges = ranges_;
  ranges.insert(ranges.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(ranges));
}

CharSet CharSet::operator&(const CharSet& other) const {
  CharSet common;
  for (auto a = ranges_.begin(), b = other.ranges_.begin(); a != ranges_.end() && b != other.ranges_.end();) {
    const CharRange overlap = {std::max(a->first, b->first), std::min(a->last, b->last)};
    if (overlap.first <= overlap.last) common.ranges_.push_back(overlap);
    ++(a->last < b->last ? a : b);
  }
  return common;
}

CharSet CharSet::operator~() const {
  std::vector<CharRange> gaps;
  std::uint32_t next = 0;
  for (const auto [first, last] : ranges_) {
    if (first > next) gaps.push_back({next, first - 1});
    next = last + 1;
  }
  gaps.push_back({next, last_code_point});
  return CharSet(std::move(gaps));
}

}  // namespace dunnock::constraint
