#include "base/os/calendar.h"

#include <algorithm>
#include <array>

namespace dunnock::base {
namespace {

/// One conversion. Windows takes one that it does not know for a fault of the program, so that stays text.
std::string convert_time(std::string_view conversion, const std::tm& time) {
  constexpr std::string_view known = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyY%";
  if (conversion.size() == 1 || known.find(conversion.back()) == std::string_view::npos) return std::string(conversion);
  const std::array<char, 3> pattern = {'%', conversion.back(), '\0'};
  std::array<char, 128> buffer = {};
  std::string text(buffer.data(), std::strftime(buffer.data(), buffer.size(), pattern.data(), &time));
  const bool is_number = text.find_first_not_of(" 0123456789") == std::string::npos;
  if (conversion[1] == '-' && is_number) text.erase(0, std::min(text.find_first_not_of(" 0"), text.size() - 1));
  return text;
}

}  // namespace

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  localtime_s(&local, &now);
  return local;
}

std::string format_time(std::string_view pattern, const std::tm& time) {
  constexpr std::size_t too_long = 1024;
  std::string text;
  while (!pattern.empty() && text.size() < too_long) {
    const std::string_view next = pattern.substr(0, pattern.starts_with("%-") ? 3 : pattern.starts_with('%') ? 2 : 1);
    text += convert_time(next, time);
    pattern.remove_prefix(next.size());
  }
  return text.size() < too_long ? text : "";
}

}  // namespace dunnock::base
