#include "base/os/environment.h"

#include "base/os/windows/system.h"

namespace dunnock::base {

std::string environment_variable(const char* name) {
  std::wstring value(1 << 15, L'\0');  // The longest value.
  const DWORD size = GetEnvironmentVariableW(to_utf16(name).c_str(), value.data(), static_cast<DWORD>(value.size()));
  return size < value.size() ? to_utf8({value.data(), size}) : "";
}

// As Python does, so that the cache of models is the same. Some shells set HOME to a path that only they understand.
std::filesystem::path home_folder() { return environment_variable("USERPROFILE"); }

}  // namespace dunnock::base
