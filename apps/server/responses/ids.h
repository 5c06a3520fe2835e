#pragma once

#include <fmt/core.h>

#include <charconv>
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

struct ItemPlace {
  std::string response_id;
  std::size_t index;  ///< Past any output, if the id has none.
};

inline ItemPlace place_of_item(std::string_view id) {
  id.remove_prefix(id.find('_') + 1);
  ItemPlace place = {fmt::format("resp_{}", id.substr(0, id.find('_'))), std::string_view::npos};
  std::from_chars(id.data() + (id.find('_') + 1), id.data() + id.size(), place.index);
  return place;
}

inline std::string no_such_response(std::string_view id) {
  return fmt::format("the response '{}' is not stored", base::printable(id));
}

}  // namespace dunnock::server::responses
