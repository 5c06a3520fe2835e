#pragma once

#include <string_view>

#include "base/json.h"
#include "formats/gguf.h"

// What `describe` is sure to refuse, as far as that shows without the weights.
// Each message starts with `source`, or with the name of the header's file.
namespace dunnock::models {

void require_supported(const base::Json& config, std::string_view source);
void require_supported(const formats::Gguf& header);

}  // namespace dunnock::models
