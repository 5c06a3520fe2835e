#include "base/os/calendar.h"

#include <array>

namespace dunnock::base {

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  localtime_r(&now, &local);
  return local;
}

std::string format_time(std::string_view pattern, const std::tm& time) {
  std::array<char, 1024> buffer = {};
  return {buffer.data(), std::strftime(buffer.data(), buffer.size(), std::string(pattern).c_str(), &time)};
}

}  // namespace dunnock::base
