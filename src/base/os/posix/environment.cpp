#include "base/os/environment.h"

#include <cstdlib>

namespace dunnock::base {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library never sets one
  return value == nullptr ? "" : value;
}

}  // namespace dunnock::base
