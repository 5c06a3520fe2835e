#pragma once

#include <string>

#include "dunnock/token.h"
#include "dunnock/tokenizer.h"

namespace dunnock::cli {

/// A token's text, with each byte that is only a part of a character written as `<0xE8>`.
std::string spell(const Tokenizer& tokenizer, Token token);

}  // namespace dunnock::cli
