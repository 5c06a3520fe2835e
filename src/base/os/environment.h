#pragma once

#include <string>

namespace dunnock::base {

/// As UTF-8 on Windows too. Empty if it is not set.
std::string environment_variable(const char* name);

}  // namespace dunnock::base
