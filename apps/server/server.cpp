#include "server.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "base/utf8.h"
#include "guard.h"
#include "routes.h"

namespace dunnock::server {
namespace {

// Parsing and tokenizing a body can take forty times its size.
constexpr std::size_t largest_bodies_at_once = 4;

void check_queue(std::size_t wanted, std::size_t most, std::string_view unit) {
  if (wanted <= most) return;
  throw HttpError(429, fmt::format("the queue is full: it holds at most {} {}", most, unit), "queue_full");
}

/// Takes each request past the guard and the queue's limits to its route.
class Router final : public HttpHandler {
 public:
  Router(HttpServer& http, Service& service) : http_(http), service_(service), options_(service.options) {}

  void on_head(Exchange& exchange) override {
    HttpRequest& request = exchange.request;
    const Route* route = find_route(request.path);
    if (route != nullptr) exchange.error_format = route->error_format;
    check_site(options_, http_.on_loopback(), exchange);
    if (route == nullptr) throw HttpError(404, "there is no route " + base::printable(request.path));
    if (request.method != route->method && (request.method != "HEAD" || route->method != "GET")) {
      exchange.add_header("Allow", route->method == "GET" ? "GET, HEAD" : route->method);
      if (request.method != "OPTIONS") throw HttpError(405, fmt::format("{} takes {}", route->path, route->method));
      exchange.send("text/plain", "");
    } else if (route->access != Access::open) {
      request.api_key = check_key(options_, request);
    }
  }

  void on_body_part(Exchange& exchange, std::size_t bytes_so_far) override {
    const std::size_t more = bytes_so_far - body_bytes_[&exchange];
    check_queue(service_.metrics.body_bytes + more, largest_bodies_at_once * options_.http.body_bytes, "bytes");
    service_.metrics.body_bytes += more;
    body_bytes_[&exchange] += more;
  }

  void on_request(Exchange& exchange) override {
    const Route& route = *find_route(exchange.request.path);
    if (route.access == Access::open) {
      route.answer(service_, exchange);
      return;
    }
    if (route.access == Access::queued) {
      check_queue(queued_.size() + 1, options_.scheduler.parallel + options_.queue, "requests");
      queued_.insert(&exchange);
    }
    http_.run_in_pool([this, &route, held = exchange.shared_from_this()] {
      try {
        if (!held->ended()) route.answer(service_, *held);
      } catch (...) {
        held->fail(std::current_exception());
      }
    });
  }

  void on_end(const Exchange& exchange) override {
    queued_.erase(&exchange);
    if (const auto body = body_bytes_.extract(&exchange)) service_.metrics.body_bytes -= body.mapped();
    // The metrics must not grow with the paths that clients send.
    const Route* route = find_route(exchange.request.path);
    service_.metrics.count_request(route != nullptr ? route->path : "other", exchange.status());
  }

 private:
  HttpServer& http_;
  Service& service_;
  const Options& options_;
  std::set<const Exchange*> queued_;
  std::map<const Exchange*, std::size_t> body_bytes_;
};

}  // namespace

void serve(HttpServer& http, const Model& model, const Options& options, CancelFlag stop,
           const std::function<void()>& ready) {
  Service service(model, options);
  Router router(http, service);
  ready();
  http.run(router, openai_error, options.http, stop);
}

}  // namespace dunnock::server
