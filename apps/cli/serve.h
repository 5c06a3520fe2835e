#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "flags.h"
#include "server/server.h"

namespace dunnock::cli {

struct ServeCommand {
  ModelFlags model = {};
  server::Options server = {};
  std::optional<std::string> template_file = {};
  std::optional<std::string> draft = {};
  std::optional<std::size_t> kv_megabytes = {};
};

void execute(const ServeCommand& command);

}  // namespace dunnock::cli
