#pragma once

#include <filesystem>
#include <string>

namespace dunnock::base {

/// As UTF-8 on Windows too. Empty if it is not set.
std::string environment_variable(const char* name);

/// $HOME, or else the folder that the system lists for this user. Empty if there is neither.
std::filesystem::path home_folder();

}  // namespace dunnock::base
