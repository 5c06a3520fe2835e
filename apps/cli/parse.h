#pragma once

#include <string>
#include <vector>

namespace dunnock::cli {

/// Does what the arguments ask for: a command, the help or the version. Wrong usage throws a UsageError.
void parse_and_execute(std::vector<std::string> arguments);

}  // namespace dunnock::cli
