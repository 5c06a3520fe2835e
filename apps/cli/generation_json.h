#pragma once

#include <string>

#include "dunnock/results.h"
#include "dunnock/tokenizer.h"

namespace dunnock::cli {

/// What `run --json` prints.
std::string to_json(const Generation& generation, const Tokenizer& tokenizer);

}  // namespace dunnock::cli
