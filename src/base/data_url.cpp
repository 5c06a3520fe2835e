#include "base/data_url.h"

#include <optional>
#include <string_view>
#include <utility>

#include "base/base64.h"

namespace dunnock::base {

std::string read_embedded_file(const Json& value) {
  std::string_view text = value.as_string();
  if (text.starts_with("data:")) {
    const std::size_t comma = text.find(',');
    if (comma == std::string_view::npos || !text.substr(0, comma).ends_with(";base64")) {
      value.reject("a data URL must have the form data:TYPE;base64,BYTES");
    }
    text.remove_prefix(comma + 1);
  } else if (text.find(':') != std::string_view::npos || text.find('.') != std::string_view::npos) {
    value.reject("no URL is fetched and no file is opened: send the file's bytes in base64", ErrorKind::unsupported);
  }
  std::string unwrapped(text);  // The `base64` command breaks its lines.
  std::erase_if(unwrapped, [](char byte) { return byte == '\n' || byte == '\r'; });
  std::optional<std::string> bytes = decode_base64(unwrapped);
  if (!bytes) value.reject("it is not base64");
  return *std::move(bytes);
}

}  // namespace dunnock::base
