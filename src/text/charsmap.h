#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dunnock::text {

/// SentencePiece's precompiled table of replacements: a double-array trie, followed by the texts that it points to.
class Charsmap {
 public:
  /// Nothing if `stored` is damaged. No search in a table that was accepted can leave it.
  static std::optional<Charsmap> parse(std::string stored);

  std::string_view stored() const { return stored_; }
  /// The replacement of the shortest key that `text` starts with.
  std::optional<std::string_view> find(std::string_view text) const;

 private:
  Charsmap() = default;

  std::uint32_t unit(std::uint32_t index) const;
  std::string_view texts() const;
  bool is_sound(std::uint32_t index) const;

  std::string stored_;
  std::uint32_t units_ = 0;
};

}  // namespace dunnock::text
