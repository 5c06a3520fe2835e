#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <variant>

#include "text/pattern.h"

namespace dunnock::text {

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view digit_pattern = R"(\p{N})";

/// What becomes of the matches.
enum class SplitBehavior : std::uint8_t { removed, isolated, merged_with_previous, merged_with_next, contiguous };

struct Split {
  Pattern pattern;
  SplitBehavior behavior = SplitBehavior::isolated;
  bool invert = false;  ///< The text between the matches counts as the matches.
};

/// Cuts at white space, and drops it.
Split whitespace_split();
Split punctuation_split(SplitBehavior behavior = SplitBehavior::isolated);
/// Starts a word at each word marker.
Split marker_split();

/// Which words get a word marker in front, unless they have one.
enum class PrependScheme : std::uint8_t { never, first, always };

/// Turns spaces into word markers.
struct Metaspace {
  PrependScheme scheme = PrependScheme::always;
};

/// Puts a space before each word that has none.
struct PrefixSpace {};

/// Spells each byte as a character.
struct ByteLevel {};

using PreTokenizer = std::variant<Split, Metaspace, PrefixSpace, ByteLevel>;

struct Word {
  std::string_view text;
  bool first = false;   ///< It starts the text.
  bool prefix = false;  ///< It may get a space or word marker in front.
};

/// Passes `word` through `steps`, and reports the words that come out, none of them empty.
void pre_tokenize(std::span<const PreTokenizer> steps, const Word& word, Effort& effort,
                  const std::function<void(std::string_view)>& found);

}  // namespace dunnock::text
