#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/scheduler.h"
#include "http.h"

namespace dunnock::server {

struct Options {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8080;
  std::vector<std::string> api_keys = {};         ///< A client needs one of them, unless there is none.
  std::vector<std::string> allowed_hosts = {};    ///< Names that the Host header may give, beside loopback's.
  std::vector<std::string> allowed_origins = {};  ///< Other sites whose pages may call. "*" is any.
  std::optional<std::string> name = {};           ///< What answers call the model.
  std::optional<std::string> template_source = {};
  std::optional<Model> draft = {};  ///< Guesses ahead for a request that runs alone.
  SchedulerOptions scheduler = {};
  std::size_t kv_budget = 0;  ///< That of the model, for the metrics.
  std::size_t queue = 64;     ///< How many requests to take beyond `scheduler.parallel`.
  HttpLimits http = {};
};

/// Answers the clients of `http` until `stop` is set. `ready` is called once it accepts them.
void serve(HttpServer& http, const Model& model, const Options& options, CancelFlag stop,
           const std::function<void()>& ready);

}  // namespace dunnock::server
