#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "exchange.h"
#include "request.h"
#include "served_model.h"

namespace dunnock::server::ollama {

/// /api/chat answers with a `message`, and /api/generate with a `response`.
enum class Api : std::uint8_t { chat, generate };

/// In place of a `context` that would hold a picture, whose numbers would be many times as long as the file.
inline constexpr std::string_view context_with_media = "[0]";

/// As RFC 3339 has it, in UTC.
std::string timestamp(std::int64_t seconds);

void answer(Api api, const ServedModel& served, Exchange& exchange, Request request);

/// The answer to a request with no input, which only loads or unloads a model.
std::string empty_answer(Api api, std::string_view model, std::string_view done_reason);

}  // namespace dunnock::server::ollama
