#pragma once

#include <array>
#include <optional>
#include <string>

#include "dunnock/chat.h"
#include "dunnock/model.h"
#include "dunnock/scheduler.h"
#include "engine.h"
#include "metrics.h"
#include "server.h"

namespace dunnock::server {

/// A model that is loaded, with all that runs it. Every member is safe from any thread.
class ServedModel {
 public:
  /// Loads it.
  ServedModel(const ModelOffer& offer, const Options& settings, Metrics& totals);

  bool can_chat() const { return model.capabilities().generate && templates_[0].has_value(); }

  /// Throws if the model has none that works.
  ChatTemplate chat_template(bool with_tools) const;

  /// Throws for a model that only embeds or reranks.
  void require_generation() const;

  const Model model;
  const std::string name;
  const Options& options;
  Metrics& metrics;
  mutable Scheduler scheduler;
  mutable Engine engine;

 private:
  std::array<std::optional<ChatTemplate>, 2> templates_;  ///< Without tools, and with them.
};

}  // namespace dunnock::server
