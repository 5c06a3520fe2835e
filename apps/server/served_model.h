#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
  /// Loads it, and its adapters.
  ServedModel(const ModelOffer& offer, const Options& settings, Metrics& totals);
  ServedModel(const ServedModel& base, const AdapterOffer& adapter);

  /// The model with the adapter of that name, and otherwise this one. They share the scheduler, and so their batches.
  const ServedModel& variant(std::string_view wanted) const;

  bool can_chat() const { return model.capabilities().generate && templates_[0].has_value(); }

  /// Throws if the model has none that works.
  ChatTemplate chat_template(bool with_tools) const;

  /// Throws for a model that only embeds or reranks.
  void require_generation() const;

  const Model model;
  const std::string name;
  const Options& options;
  Metrics& metrics;

 private:
  struct Runner {
    Runner(const Model& served, const SchedulerOptions& settings) : scheduler(served, settings) {}

    Scheduler scheduler;
    Engine engine{scheduler};
  };

  std::array<std::optional<ChatTemplate>, 2> templates_;  ///< Without tools, and with them.
  std::vector<std::unique_ptr<ServedModel>> variants_;
  std::unique_ptr<Runner> runner_;  ///< Null in a variant. It goes first, since its tasks use all the rest.

 public:
  Scheduler& scheduler;  ///< A request has to name `model.adapter()`.
  Engine& engine;
};

}  // namespace dunnock::server
