#include "server.h"

#include <fmt/core.h>

#include <map>
#include <set>
#include <utility>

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

void answer_in_pool(HttpServer& http, Service& service, Exchange& exchange) {
  // The work holds the exchange only while it runs, since the pool may outlast the service.
  http.run_in_pool([&service, weak = exchange.weak_from_this()] {
    const std::shared_ptr<Exchange> held = weak.lock();
    try {
      if (held && !held->ended()) find_route(held->request)->answer(service, *held);
    } catch (const Models::Waiting&) {  // NOLINT(bugprone-empty-catch): it comes back here once its model is loaded.
    } catch (...) {
      held->fail(std::current_exception());
    }
  });
}

/// Takes each request past the guard and the queue's limits to its route.
class Router final : public HttpHandler {
 public:
  Router(HttpServer& http, Service& service) : http_(http), service_(service), options_(service.options) {}

  void on_head(Exchange& exchange) override {
    HttpRequest& request = exchange.request;
    const Route* route = find_route(request);
    exchange.error_format = route != nullptr ? route->error_format : error_format_near(request.path);
    request.defaults = &options_.defaults;
    check_site(options_, http_.on_loopback(), exchange);
    if (route == nullptr) throw HttpError(404, "there is no route " + base::printable(request.path));
    if (request.method != route->method && (request.method != "HEAD" || route->method != "GET")) {
      const std::string methods = methods_of(route->path);
      exchange.add_header("Allow", methods);
      if (request.method != "OPTIONS") throw HttpError(405, fmt::format("{} takes {}", route->path, methods));
      exchange.add_header("Access-Control-Allow-Methods", methods);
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
    const Route& route = *find_route(exchange.request);
    if (route.access == Access::open) {
      route.answer(service_, exchange);
      return;
    }
    if (route.access == Access::queued) {
      check_queue(queued_.size() + 1, options_.scheduler.parallel + options_.queue, "requests");
      queued_.insert(&exchange);
    }
    answer_in_pool(http_, service_, exchange);
  }

  void on_end(const Exchange& exchange) override {
    queued_.erase(&exchange);
    if (const auto body = body_bytes_.extract(&exchange)) service_.metrics.body_bytes -= body.mapped();
    // A path is the client's own text, and the metrics must not grow with it.
    const Route* route = find_route(exchange.request);
    const std::string_view name = route != nullptr ? route->path : "other";
    service_.metrics.count_request(name, exchange.status());
    // The page has many files, and asks for its Markdown several times a second.
    if (!name.starts_with(page_prefix) || exchange.status() != 200) service_.log.write_request(name, exchange);
  }

 private:
  HttpServer& http_;
  Service& service_;
  const Options& options_;
  std::set<const Exchange*> queued_;
  std::map<const Exchange*, std::size_t> body_bytes_;
};

}  // namespace

void serve(HttpServer& http, std::vector<ModelOffer> models, const Options& options, CancelFlag stop,
           const std::function<void()>& ready) {
  Service service(std::move(models), options, [&](Exchange& exchange) { answer_in_pool(http, service, exchange); });
  Router router(http, service);
  ready();
  http.run(router, openai_error, options.http, stop);
}

}  // namespace dunnock::server
