#pragma once

#include <ctime>
#include <string>
#include <string_view>

namespace dunnock::base {

/// The present, in the user's time zone.
std::tm local_time();

/// What `strftime` gives, with `%-d` for a number without padding. Empty if that takes 1,024 bytes or more.
std::string format_time(std::string_view pattern, const std::tm& time);

}  // namespace dunnock::base
