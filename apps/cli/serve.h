#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "flags.h"
#include "server/server.h"

namespace dunnock::cli {

struct ServeCommand {
  std::vector<std::string> models = {};
  std::vector<std::string> names = {};  ///< None, or one for each model.
  LoadOptions load = {};
  GenerationFlags generation = {};  ///< Its options are the defaults of a request.
  server::Options server = {};
  std::optional<std::size_t> kv_megabytes = {};
  std::optional<std::size_t> model_megabytes = {};
  std::optional<std::size_t> body_bytes = {};
  bool quiet = false;
};

void execute(const ServeCommand& command);

}  // namespace dunnock::cli
