#pragma once

#include <string_view>

#include "base/json.h"
#include "formats/gguf.h"

// What `describe` is sure to refuse, as far as that shows without the weights. `source` starts each message.
namespace dunnock::models {

void require_supported(const base::Json& config, std::string_view source);
void require_supported(const formats::Gguf& header, std::string_view source);

}  // namespace dunnock::models
