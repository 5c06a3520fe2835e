#pragma once

#include <optional>
#include <string_view>

namespace dunnock::server {

/// A file of the folder `page`, which embed_page.cmake compiles in.
std::optional<std::string_view> page_file(std::string_view name);

}  // namespace dunnock::server
