#pragma once

#include <filesystem>

namespace dunnock::base {

/// $HOME, or else the folder that the system lists for this user. Empty if there is neither.
std::filesystem::path home_folder();

}  // namespace dunnock::base
