#pragma once

#include <string_view>

#include "exchange.h"
#include "guard.h"
#include "service.h"

namespace dunnock::server {

/// What the metrics call any path that is no route. They must not grow with what clients send.
inline constexpr std::string_view no_route = "other";

/// Answers one request after another. Returns true if the server ends the connection after an answer, and false if no
/// further request came.
bool answer_requests(Service& service, const Guard& guard, Connection& connection);

void answer_completion(Service& service, Exchange& exchange);
void answer_chat(Service& service, Exchange& exchange);
void answer_score(Service& service, Exchange& exchange);
void answer_tokenize(Service& service, Exchange& exchange);
void answer_detokenize(Service& service, Exchange& exchange);
void answer_tokenizer_info(Service& service, Exchange& exchange);

}  // namespace dunnock::server
