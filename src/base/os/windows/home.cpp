#include "base/os/home.h"

#include "base/os/environment.h"

namespace dunnock::base {

// As Python does, so that the cache of models is the same. Some shells set HOME to a path that only they understand.
std::filesystem::path home_folder() { return environment_variable("USERPROFILE"); }

}  // namespace dunnock::base
