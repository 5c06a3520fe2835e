#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/scheduler.h"
#include "http.h"

namespace dunnock::server {

/// What is known of a model before it is loaded.
struct ModelFacts {
  std::size_t context_limit = 0;
  bool can_chat = false;
  bool images = false;
  bool audio = false;
};

/// Requests ask for it as for a model of its own.
struct AdapterOffer {
  std::string name = {};
  Lora lora = {};
};

/// A model that requests may ask for.
struct ModelOffer {
  std::string name = {};
  std::string source = {};  ///< As the user gave it. A request may give this too.
  std::function<Model(std::size_t kv_budget)> load = {};
  ModelFacts facts = {};
  std::size_t weight_bytes = 0;
  std::size_t kv_budget = 0;  ///< 0 is no limit.
  std::vector<AdapterOffer> adapters = {};
};

struct Options {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8080;
  std::vector<std::string> api_keys = {};         ///< A client needs one of them, unless there is none.
  std::vector<std::string> allowed_hosts = {};    ///< Names that the Host header may give, beside loopback's.
  std::vector<std::string> allowed_origins = {};  ///< Other sites whose pages may call. "*" is any.
  std::optional<std::string> template_source = {};
  std::optional<Model> draft = {};  ///< Guesses ahead for a request that runs alone.
  SchedulerOptions scheduler = {};
  std::size_t queue = 64;  ///< How many requests to take beyond `scheduler.parallel`.
  HttpLimits http = {};
  DecodeOptions defaults = {};                                          ///< For what a request leaves out.
  std::size_t weight_budget = std::numeric_limits<std::size_t>::max();  ///< For the models that are loaded together.
  /// Once a model has waited this long for room, those in its way take no new requests.
  std::size_t patience_seconds = 30;
  std::function<void(const std::string& line)> log = {};  ///< If it blocks, a call may outlast the server.
};

/// Answers the clients of `http` until `stop` is set. `ready` is called once it accepts them.
void serve(HttpServer& http, std::vector<ModelOffer> models, const Options& options, CancelFlag stop,
           const std::function<void()>& ready);

}  // namespace dunnock::server
