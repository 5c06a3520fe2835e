#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dunnock::base {

std::string encode_base64(std::string_view bytes);
/// Nothing if `text` is not base64. The padding may be left out.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace dunnock::base
