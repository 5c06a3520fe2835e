#pragma once

#include <string_view>

#include "fields.h"

namespace dunnock::server::anthropic {

struct Translated {
  Request request;
  bool shows_thinking;
};

/// Reads the whole body.
Translated translate(Fields& fields);

/// Clients send back only thinking that has a signature. Where it is not to be shown, its text follows this.
inline constexpr std::string_view signature_start = "dunnock:";

}  // namespace dunnock::server::anthropic
