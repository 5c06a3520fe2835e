#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "dunnock/options.h"
#include "exchange.h"

// Sockets, HTTP and timeouts. Asio and Beast are slow to compile, so only http.cpp includes them.
namespace dunnock::server {

struct HttpLimits {
  std::size_t connections = 256;
  std::size_t body_bytes = 8'000'000;
  std::size_t timeout_seconds = 30;  ///< To send a whole request, to take more of an answer, and to stay idle.
  std::size_t drain_seconds = 30;
};

/// What becomes of requests. It is called on the one thread that serves all connections, so it must be quick. A call
/// that throws refuses the request.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Before the body is taken. It may answer at once.
  virtual void on_head(Exchange& exchange) = 0;
  virtual void on_body_part(Exchange& exchange, std::size_t bytes_so_far) = 0;

  /// The request is whole. Its answer may come later, from any thread.
  virtual void on_request(Exchange& exchange) = 0;

  /// Once for every exchange, when its answer is written or cannot be.
  virtual void on_end(const Exchange& exchange) = 0;
};

class HttpServer {
 public:
  /// Binds a name or an address, and listens. Port 0 is any free one.
  HttpServer(const std::string& host, std::uint16_t port);
  ~HttpServer();

  /// As a URL has it: "127.0.0.1:8080" or "[::1]:8080".
  std::string address() const;
  bool on_loopback() const;

  /// Serves on the calling thread until `stop` is set. Then it stops listening, and gives the requests in progress
  /// `drain_seconds` to finish. Call it once. Errors have `error_format`, unless `on_head` sets another.
  void run(HttpHandler& handler, Exchange::ErrorFormat error_format, const HttpLimits& limits, CancelFlag stop);

  /// Hands work that may be slow to one of a few other threads. `run` waits for it before it returns.
  void run_in_pool(std::function<void()> work);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether a host, without a port, can only mean this machine.
bool is_loopback(const std::string& name);

}  // namespace dunnock::server
