#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace dunnock::base {

/// What a Json points into: a whole document in three arrays. Only the json*.cpp files see it.
struct JsonDocument {
  enum class Number : std::uint8_t { natural, negative, real };

  struct Node {
    JsonKind kind = JsonKind::null;
    Number number = Number::natural;
    std::uint32_t parent = 0;
    std::uint32_t first = 0;  ///< Into `text` for a string or a real's spelling, into `links` for a container.
    std::uint32_t size = 0;
    std::uint64_t bits = 0;  ///< A boolean's or number's value, or the slot count of an object's table.
  };

  /// An object with more members than this has a hash table.
  static constexpr std::size_t small_object = 8;

  std::string name;
  ErrorKind error = ErrorKind::bad_file;
  std::vector<Node> nodes;  ///< In the order of the text: the root is first, and a key comes just before its value.
  /// Each container's children, then its table. A slot holds one more than a child's position, or 0.
  std::vector<std::uint32_t> links;
  std::string text;

  std::string_view string(std::uint32_t node) const { return {text.data() + nodes[node].first, nodes[node].size}; }
  std::string_view key_of(std::uint32_t value) const { return string(value - 1); }
  std::span<const std::uint32_t> children(const Node& container) const {
    return {links.data() + container.first, container.size};
  }

  /// The slot of `table` that holds `key`, or the empty one where it belongs.
  std::size_t slot(std::span<const std::uint32_t> table, std::span<const std::uint32_t> members,
                   std::string_view key) const;
  /// The position of `key` among a few members, or their count.
  std::size_t position(std::span<const std::uint32_t> members, std::string_view key) const;
};

}  // namespace dunnock::base
