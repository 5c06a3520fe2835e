#pragma once

#include <string>

#include "dunnock/conversation.h"
#include "dunnock/tokenizer.h"

namespace dunnock::cli {

/// What `run --json` prints.
std::string to_json(const Reply& reply, const Tokenizer& tokenizer);

}  // namespace dunnock::cli
