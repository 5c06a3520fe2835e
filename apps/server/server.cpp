#include "server.h"

#include <future>
#include <list>
#include <system_error>

#include "guard.h"
#include "routes.h"

namespace dunnock::server {
namespace {

constexpr std::chrono::milliseconds time_between_stop_checks{50};
constexpr std::chrono::seconds time_to_linger{2};

/// What all connections have in common.
struct Reception {
  Service service;
  Guard guard;
  std::atomic<Phase> phase = Phase::serving;

  void talk(Socket socket) {
    const Options& options = service.options;
    Connection connection = {socket, phase, options.body_bytes, std::chrono::seconds(options.timeout_seconds)};
    if (answer_requests(service, guard, connection)) socket.linger(time_to_linger);
  }

  /// On the accepting thread, so it waits for nothing.
  void turn_away(Socket socket) {
    Connection connection = {socket, phase, 0, {}};
    Exchange(connection).send_error({503, "the server has too many connections", "too_many_connections"});
    socket.linger(std::chrono::milliseconds(2));
    service.metrics.count_request(no_route, 503);
  }
};

}  // namespace

void serve(Socket listener, const Model& model, const Options& options, CancelFlag stop,
           const std::function<void()>& ready) {
  Reception reception = {Service(model, options), Guard(options, listener.address())};
  std::list<std::future<void>> clients;  // Last, since destroying one waits for its thread.
  ready();

  while (!*stop) {
    std::optional<Socket> socket = listener.accept(time_between_stop_checks);
    clients.remove_if(
        [](const auto& client) { return client.wait_for(Clock::duration()) == std::future_status::ready; });
    if (!socket) continue;
    if (clients.size() >= options.connections) {
      reception.turn_away(std::move(*socket));
      continue;
    }
    try {
      clients.push_back(std::async(std::launch::async, &Reception::talk, &reception, std::move(*socket)));
    } catch (const std::system_error&) {
      // The system has no thread to give. That client's connection is closed, and the others go on.
      reception.service.metrics.count_request(no_route, 503);
    }
  }

  listener.close();
  reception.phase = Phase::draining;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(options.drain_seconds);
  for (const std::future<void>& client : clients) client.wait_until(deadline);
  reception.phase = Phase::stopping;
}

}  // namespace dunnock::server
