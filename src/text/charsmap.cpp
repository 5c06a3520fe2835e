#include "text/charsmap.h"

#include <cstddef>
#include <cstring>
#include <utility>

#include "base/utf8.h"

namespace dunnock::text {
namespace {

constexpr std::size_t unit_bytes = sizeof(std::uint32_t);
/// A node's children lie in one block, at its base XOR their byte.
constexpr std::size_t block_units = 256;
constexpr std::uint32_t value_bit = std::uint32_t{1} << 31;

bool has_value(std::uint32_t node) { return (node & 0x100) != 0; }
std::uint32_t label(std::uint32_t node) { return node & (value_bit | 0xFF); }
std::uint32_t offset(std::uint32_t node) { return (node >> 10) << ((node & 0x200) >> 6); }

}  // namespace

std::optional<Charsmap> Charsmap::parse(std::string stored) {
  std::uint32_t trie_bytes = 0;
  if (stored.size() < unit_bytes) return std::nullopt;
  std::memcpy(&trie_bytes, stored.data(), unit_bytes);
  if (trie_bytes == 0 || trie_bytes % (block_units * unit_bytes) != 0 || trie_bytes > stored.size() - unit_bytes) {
    return std::nullopt;
  }
  Charsmap map;
  map.stored_ = std::move(stored);
  map.units_ = static_cast<std::uint32_t>(trie_bytes / unit_bytes);
  if (!map.texts().ends_with('\0') || !base::is_valid_utf8(map.texts())) return std::nullopt;
  for (std::uint32_t index = 0; index < map.units_; ++index) {
    if (!map.is_sound(index)) return std::nullopt;
  }
  return map;
}

std::optional<std::string_view> Charsmap::find(std::string_view text) const {
  std::uint32_t at = offset(unit(0));
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const std::uint32_t node = unit(at ^ byte);
    if (byte == 0 || label(node) != byte) break;
    at ^= byte ^ offset(node);
    if (!has_value(node)) continue;
    const std::string_view rest = texts().substr(unit(at) & ~value_bit);
    return rest.substr(0, rest.find('\0'));
  }
  return std::nullopt;
}

std::uint32_t Charsmap::unit(std::uint32_t index) const {
  std::uint32_t value = 0;
  std::memcpy(&value, stored_.data() + unit_bytes + unit_bytes * index, unit_bytes);
  return value;
}

std::string_view Charsmap::texts() const { return stored().substr(unit_bytes + unit_bytes * units_); }

bool Charsmap::is_sound(std::uint32_t index) const {
  const std::uint32_t node = unit(index);
  if ((node & value_bit) != 0) {
    const std::uint32_t start = node & ~value_bit;
    return index != 0 && start < texts().size() && !base::is_utf8_continuation(texts()[start]);
  }
  const std::uint32_t children = index ^ offset(node);
  return children < units_ && (!has_value(node) || (unit(children) & value_bit) != 0);
}

}  // namespace dunnock::text
