#pragma once

#include <span>
#include <string>

#include "dunnock/tokenizer.h"

namespace dunnock::text {

struct DetokenizeOptions {
  /// Whether control tokens are spelled out. If not, they add nothing.
  bool control_tokens = true;
  /// Whether the tokens start a sequence, so that the tokenizer's own prefix space is taken off.
  bool at_start = true;
};

/// The valid UTF-8 that `tokens` spell. Bytes that form no character become U+FFFD.
std::string detokenize(const Tokenizer& tokenizer, std::span<const Token> tokens,
                       const DetokenizeOptions& options = {});

}  // namespace dunnock::text
