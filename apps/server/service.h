#pragma once

#include <cstdint>
#include <ctime>
#include <utility>
#include <vector>

#include "metrics.h"
#include "models.h"
#include "request_log.h"
#include "responses/store.h"
#include "server.h"

namespace dunnock::server {

/// What all routes and all models share.
class Service {
 public:
  Service(std::vector<ModelOffer> offers, const Options& settings, Models::Resume resume)
      : options(settings), log(options), models(std::move(offers), options, metrics, log, std::move(resume)) {}

  const Options& options;
  const std::int64_t started = std::time(nullptr);
  Metrics metrics;
  RequestLog log;
  ResponseStore responses;
  Models models;  ///< Last, since its threads use the rest.
};

}  // namespace dunnock::server
