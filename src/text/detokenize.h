#pragma once

#include <span>
#include <string>

#include "dunnock/tokenizer.h"

namespace dunnock::text {

/// The valid UTF-8 that `tokens` spell. Bytes that form no character become U+FFFD. With `at_start` they start a
/// sequence, so the tokenizer's own prefix space is taken off.
std::string detokenize(const Tokenizer& tokenizer, std::span<const Token> tokens, bool at_start = true);

}  // namespace dunnock::text
