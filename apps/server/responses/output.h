#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/json_writer.h"
#include "exchange.h"
#include "request.h"
#include "responses/store.h"
#include "responses/tools.h"

namespace dunnock::server::responses {

/// All of a response that is known before the model runs.
struct Opening {
  std::string id = {};
  base::JsonWriter settings = {};  ///< An open object, with the members that repeat the request.
  Toolset tools = {};
  std::optional<StoredResponse> to_store = {};  ///< Without its output and its JSON.
};

std::unique_ptr<Responder> make_responder(const ServedModel& served, Exchange& exchange, const Request& request,
                                          ResponseStore& store, Opening opening);

}  // namespace dunnock::server::responses
