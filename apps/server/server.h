#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/scheduler.h"
#include "socket.h"

namespace dunnock::server {

struct Options {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8080;
  std::optional<std::string> api_key = {};
  std::vector<std::string> allowed_hosts = {};    ///< Names that the Host header may give, beside loopback's.
  std::vector<std::string> allowed_origins = {};  ///< Other sites whose pages may call. "*" is any.
  std::optional<std::string> name = {};           ///< What answers call the model.
  std::optional<std::string> template_source = {};
  std::optional<Model> draft = {};  ///< Guesses ahead for a request that runs alone.
  SchedulerOptions scheduler = {};
  std::size_t queue = 64;  ///< How many requests may wait for a place.
  std::size_t connections = 256;
  std::size_t body_bytes = 8'000'000;
  std::size_t timeout_seconds = 30;
  std::size_t drain_seconds = 30;
};

/// Whether a URL's host, with or without a port, can only mean this machine.
bool is_loopback(std::string_view host);

/// Answers the clients of `listener`, each on a thread of its own, until `stop` is set. Then it closes the listener,
/// and gives the requests in progress `drain_seconds` to finish. `ready` is called once it accepts clients.
void serve(Socket listener, const Model& model, const Options& options, CancelFlag stop,
           const std::function<void()>& ready);

}  // namespace dunnock::server
