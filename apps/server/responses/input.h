#pragma once

#include <string>
#include <vector>

#include "dunnock/chat.h"
#include "fields.h"
#include "responses/store.h"

namespace dunnock::server::responses {

/// The stored responses that one request may build on: those of its partition.
struct History {
  ResponseStore& store;
  std::string api_key;
  std::string partition;
};

/// The conversation of `previous_response_id`, and then `input`.
std::vector<Message> read_conversation(Fields& fields, const History& history);

}  // namespace dunnock::server::responses
