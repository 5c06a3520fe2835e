#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/tokenizer.h"
#include "text/effort.h"
#include "text/vocabulary.h"

namespace dunnock::text {

/// A token that is looked for in the text before the text is split into words.
struct AddedToken {
  Token id = no_token;
  std::string content = {};
  TokenKind kind = TokenKind::control;  ///< A word, a marker or a control token.
  bool lstrip = false;                  ///< It takes the white space before it.
  bool rstrip = false;                  ///< It takes the white space after it.
  bool single_word = false;             ///< It matches only with no word character on either side.
  bool normalized = false;              ///< It is looked for in the normalized text.
};

struct AddedMatch {
  Token token = no_token;
  TextRange range = {};
};

class AddedTokenFinder {
 public:
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// The matches from left to right, the longest at each place. The ranges of `options.plain` do not overlap.
  std::vector<AddedMatch> find_all(std::string_view text, const EncodeOptions& options, Effort& effort) const;

 private:
  /// The longest token that `text` starts with. Markers and control tokens must fit in `room`.
  const AddedToken* longest(std::string_view text, std::size_t room, bool control_tokens, Effort& effort) const;

  std::vector<AddedToken> tokens_;  ///< Sorted by content.
  std::bitset<256> first_bytes_;
};

}  // namespace dunnock::text
