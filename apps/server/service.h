#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/model.h"
#include "dunnock/scheduler.h"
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

  // The scheduler's calls, counted in the metrics.
  Usage generate(GenerateRequest request);
  std::vector<Score> score(std::span<const Token> prompt, const std::vector<Input>& targets,
                           const ScoreOptions& score_options, const CancelCheck& cancelled);

  const Model model;
  const Options& options;
  const std::string name;
  const std::int64_t started;
  Scheduler scheduler;
  Metrics metrics;
  std::atomic<std::size_t> admitted = 0;        ///< Requests that run or wait.
  std::atomic<std::size_t> admitted_bytes = 0;  ///< Of the bodies that arrive, wait or run.

 private:
  std::array<std::optional<ChatTemplate>, 2> templates_;  ///< Without tools, and with them.
};

}  // namespace dunnock::server
