#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "dunnock/chat.h"
#include "dunnock/model.h"
#include "dunnock/scheduler.h"
#include "engine.h"
#include "metrics.h"
#include "server.h"

namespace dunnock::server {

/// What all routes share.
class Service {
 public:
  Service(Model served, const Options& settings);

  bool can_chat() const { return templates_[0].has_value(); }

  /// Throws if the model has none that works.
  ChatTemplate chat_template(bool with_tools) const;

  const Model model;
  const Options& options;
  const std::string name;
  const std::int64_t started;
  Scheduler scheduler;
  Metrics metrics;
  Engine engine;

 private:
  std::array<std::optional<ChatTemplate>, 2> templates_;  ///< Without tools, and with them.
};

}  // namespace dunnock::server
