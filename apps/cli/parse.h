#pragma once

#include <functional>
#include <string>
#include <vector>

#include "syntax.h"

namespace dunnock::cli {

using Action = std::function<void()>;

/// What the arguments ask for: a command, the help or the version. Throws a UsageError.
Action parse(std::vector<std::string> arguments);

}  // namespace dunnock::cli
