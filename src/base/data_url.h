#pragma once

#include <string>

#include "base/json.h"

namespace dunnock::base {

/// The bytes of a file that a JSON string holds in base64, alone or as a `data:` URL. Any other URL is an error, and so
/// is a path.
std::string read_embedded_file(const Json& value);

}  // namespace dunnock::base
