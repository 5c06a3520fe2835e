#pragma once

#include <memory>

#include "exchange.h"
#include "request.h"
#include "served_model.h"

namespace dunnock::server::anthropic {

std::unique_ptr<Responder> make_responder(const ServedModel& served, Exchange& exchange, const Request& request,
                                          bool shows_thinking);

}  // namespace dunnock::server::anthropic
