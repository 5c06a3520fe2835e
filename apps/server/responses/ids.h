#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "base/utf8.h"
#include "translate.h"

// A response is resp_RANDOM, and its items are KIND_RANDOM_INDEX. So a reference to an item leads to its response.
namespace dunnock::server::responses {

inline std::string new_response_id() { return "resp_" + random_id(); }

inline std::string item_id(std::string_view kind, std::string_view response_id, std::size_t index) {
  return fmt::format("{}{}_{}", kind, response_id.substr(response_id.find('_')), index);
}

inline std::string response_of_item(std::string_view id) {
  id.remove_prefix(id.find('_') + 1);
  return fmt::format("resp_{}", id.substr(0, id.find('_')));
}

inline std::string no_such_response(std::string_view id) {
  return fmt::format("the response '{}' is not stored", base::printable(id));
}

}  // namespace dunnock::server::responses
