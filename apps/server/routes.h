#pragma once

#include <string_view>

#include "exchange.h"
#include "guard.h"
#include "service.h"

namespace dunnock::server {

/// Answers a request whose head has been read, or throws.
void answer(Service& service, const Guard& guard, Exchange& exchange);

/// The route that `path` belongs to, or "other". Metrics must not grow with what clients send.
std::string_view route_label(std::string_view path);

void answer_completion(Service& service, Exchange& exchange);
void answer_chat(Service& service, Exchange& exchange);
void answer_score(Service& service, Exchange& exchange);
void answer_tokenize(Service& service, Exchange& exchange);
void answer_detokenize(Service& service, Exchange& exchange);
void answer_tokenizer_info(Service& service, Exchange& exchange);

}  // namespace dunnock::server
