#include "routes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "base/ascii.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "fields.h"

namespace dunnock::server {
namespace {

#include "page_files.inc"

constexpr std::string_view model_prefix = "/v1/models/";
// Parsing and tokenizing a body can take forty times its size.
constexpr std::size_t largest_bodies_at_once = 4;
constexpr int client_left_status = 499;

void answer_page(Service& /*service*/, Exchange& exchange) {
  const std::string& path = exchange.request().path;
  exchange.add_header("Content-Security-Policy",
                      "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
                      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
  if (path == "/page.css") {
    exchange.send(200, "text/css; charset=utf-8", page_css);
  } else if (path == "/page.js") {
    exchange.send(200, "text/javascript; charset=utf-8", page_js);
  } else {
    exchange.send(200, "text/html; charset=utf-8", page_html);
  }
}

void answer_health(Service& /*service*/, Exchange& exchange) { exchange.send_json(R"({"status":"ok"})"); }

void answer_metrics(Service& service, Exchange& exchange) {
  const Metrics::Memory memory = {service.model.kv_bytes(), service.options.scheduler.cache_bytes,
                                  service.admitted_bytes};
  exchange.send(200, "text/plain; version=0.0.4; charset=utf-8",
                service.metrics.report(service.scheduler.stats(), memory));
}

std::string model_json(const Service& service) {
  base::JsonWriter out;
  out.begin_object().field("id", service.name).field("object", "model").field("created", service.started);
  out.field("owned_by", "dunnock").field("max_model_len", service.model.context_limit());
  return out.field("chat", service.can_chat()).end_object().text();
}

void answer_models(Service& service, Exchange& exchange) {
  exchange.send_json(R"({"object":"list","data":[)" + model_json(service) + "]}");
}

void answer_model(Service& service, Exchange& exchange) {
  const std::string name = base::percent_decoded(std::string_view(exchange.request().path).substr(model_prefix.size()));
  if (name != service.name) {
    throw HttpError(404, fmt::format("the model here is '{}', not '{}'", service.name, base::printable(name)),
                    "model_not_found", "model");
  }
  exchange.send_json(model_json(service));
}

enum class Access : std::uint8_t {
  open,
  keyed,
  queued,  ///< Keyed, and counted against the queue.
};

struct Route {
  std::string_view method;
  std::string_view path;
  Access access;
  void (*answer)(Service&, Exchange&);
};

constexpr std::array routes = {
    Route{"POST", "/v1/completions", Access::queued, answer_completion},
    Route{"POST", "/v1/chat/completions", Access::queued, answer_chat},
    Route{"POST", "/v1/score", Access::queued, answer_score},
    Route{"POST", "/tokenize", Access::keyed, answer_tokenize},
    Route{"POST", "/detokenize", Access::keyed, answer_detokenize},
    Route{"GET", "/tokenizer_info", Access::keyed, answer_tokenizer_info},
    Route{"GET", "/v1/models", Access::keyed, answer_models},
    Route{"GET", model_prefix, Access::keyed, answer_model},
    Route{"GET", "/metrics", Access::keyed, answer_metrics},
    Route{"GET", "/health", Access::open, answer_health},
    Route{"GET", "/", Access::open, answer_page},
    Route{"GET", "/page.css", Access::open, answer_page},
    Route{"GET", "/page.js", Access::open, answer_page},
};

const Route* find_route(std::string_view path) {
  const auto found = std::ranges::find(routes, path.starts_with(model_prefix) ? model_prefix : path, &Route::path);
  return found == routes.end() ? nullptr : &*found;
}

/// Holds a part of a limit for as long as it lives.
class Share {
 public:
  Share(std::atomic<std::size_t>& used, std::size_t most, std::string_view unit)
      : used_(used), most_(most), unit_(unit) {}
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { used_ -= amount_; }

  void grow_to(std::size_t amount) {
    const std::size_t more = amount - amount_;
    std::size_t used = used_;
    do {
      if (used + more > most_) {
        throw HttpError(429, fmt::format("the queue is full: it holds at most {} {}", most_, unit_), "queue_full");
      }
    } while (!used_.compare_exchange_weak(used, used + more));
    amount_ = amount;
  }

 private:
  std::atomic<std::size_t>& used_;
  std::size_t most_;
  std::string_view unit_;
  std::size_t amount_ = 0;
};

/// Answers a request whose head has been read, or throws.
void answer(Service& service, const Guard& guard, Exchange& exchange) {
  const Request& request = exchange.request();
  guard.check_site(exchange);
  const Route* route = find_route(request.path);
  if (route == nullptr) throw HttpError(404, "there is no route " + base::printable(request.path));
  if (request.method != route->method && (request.method != "HEAD" || route->method != "GET")) {
    exchange.add_header("Allow", route->method == "GET" ? "GET, HEAD" : route->method);
    if (request.method != "OPTIONS") throw HttpError(405, fmt::format("{} takes {}", route->path, route->method));
    exchange.send(200, "text/plain", "");
    return;
  }
  if (route->access != Access::open) guard.check_key(request);
  const Options& options = service.options;
  Share bytes(service.admitted_bytes, largest_bodies_at_once * options.body_bytes, "bytes");
  exchange.read_body([&](std::size_t arrived) { bytes.grow_to(arrived); });
  Share place(service.admitted, options.scheduler.parallel + options.queue, "requests");
  if (route->access == Access::queued) place.grow_to(1);
  route->answer(service, exchange);
}

/// The exception in flight, as an answer.
HttpError current_error(const Exchange& exchange) {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::cancelled) return http_error(error);
    if (exchange.client_gone()) return {client_left_status, "the client closed its side of the connection"};
    return shutting_down();
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory", "out_of_memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

}  // namespace

bool answer_requests(Service& service, const Guard& guard, Connection& connection) {
  for (;;) {
    Exchange exchange(connection);
    try {
      if (!exchange.read_head()) return false;
      answer(service, guard, exchange);
    } catch (const std::exception&) {
      exchange.send_error(current_error(exchange));
    }
    const Route* route = find_route(exchange.request().path);
    service.metrics.count_request(route != nullptr ? route->path : no_route, exchange.status());
    if (!exchange.reusable()) return true;
  }
}

}  // namespace dunnock::server
