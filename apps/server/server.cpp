#include "server.h"

#include <future>
#include <list>
#include <new>
#include <system_error>

#include "dunnock/error.h"
#include "guard.h"
#include "routes.h"

namespace dunnock::server {
namespace {

constexpr std::chrono::milliseconds time_between_stop_checks{50};
constexpr std::chrono::seconds time_to_linger{2};
constexpr int client_left_status = 499;

/// The exception in flight, as an answer.
HttpError current_error(const Exchange& exchange) {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    switch (error.kind()) {
      case ErrorKind::invalid_argument:
        return {400, error.what()};
      case ErrorKind::unsupported:
        return {400, error.what(), "unsupported_value"};
      case ErrorKind::context_overflow:
        return {400, error.what(), "context_length_exceeded"};
      case ErrorKind::out_of_memory:
        return {503, error.what(), "out_of_memory"};
      case ErrorKind::cancelled:
        if (exchange.client_gone()) return {client_left_status, "the client closed its side of the connection"};
        return {503, "the server is shutting down", "shutting_down"};
      default:
        return {500, error.what()};
    }
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory", "out_of_memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

/// Answers one request after another.
void talk(Service& service, const Guard& guard, Connection connection) {
  for (;;) {
    Exchange exchange(connection);
    try {
      if (!exchange.read_head()) return;
      answer(service, guard, exchange);
    } catch (const std::exception&) {
      exchange.send_error(current_error(exchange));
    }
    service.metrics.count_request(route_label(exchange.request().path), exchange.status());
    if (!exchange.reusable()) break;
  }
  connection.socket.linger(time_to_linger);
}

/// On the accepting thread, so it waits for nothing.
void turn_away(Service& service, Connection connection) {
  connection.timeout = {};
  Exchange(connection).send_error({503, "the server has too many connections", "too_many_connections"});
  connection.socket.linger(std::chrono::milliseconds(2));
  service.metrics.count_request(route_label(""), 503);
}

}  // namespace

void serve(Socket listener, const Model& model, const Options& options, CancelFlag stop,
           const std::function<void()>& ready) {
  Service service(model, options);
  const Guard guard(options, listener.address());
  std::atomic<Phase> phase = Phase::serving;
  std::list<std::future<void>> clients;  // Last, since destroying one waits for its thread.
  ready();

  while (!*stop) {
    std::optional<Socket> socket = listener.accept(time_between_stop_checks);
    clients.remove_if(
        [](const auto& client) { return client.wait_for(Clock::duration()) == std::future_status::ready; });
    if (!socket) continue;
    Connection connection = {std::move(*socket), phase, options.body_bytes,
                             std::chrono::seconds(options.timeout_seconds)};
    if (clients.size() >= options.connections) {
      turn_away(service, std::move(connection));
      continue;
    }
    try {
      clients.push_back(
          std::async(std::launch::async, talk, std::ref(service), std::cref(guard), std::move(connection)));
    } catch (const std::system_error&) {
      // The system has no thread to give. That client's connection is closed, and the others go on.
      service.metrics.count_request(route_label(""), 503);
    }
  }

  listener.close();
  phase = Phase::draining;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(options.drain_seconds);
  for (const std::future<void>& client : clients) client.wait_until(deadline);
  phase = Phase::stopping;
}

}  // namespace dunnock::server
