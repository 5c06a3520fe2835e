#include "routes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

#include "page_files.inc"

constexpr std::string_view model_prefix = "/v1/models/";
// Parsing and tokenizing a body can take forty times its size.
constexpr std::size_t largest_bodies_at_once = 4;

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
  exchange.send(200, "text/plain; version=0.0.4; charset=utf-8",
                service.metrics.report(service.scheduler.stats(), service.model.kv_bytes(),
                                       service.options.scheduler.cache_bytes));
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

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char* digits = text.data() + i + 1;
    std::uint8_t byte = 0;
    const bool escape =
        text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escape ? static_cast<char>(byte) : text[i];
    i += escape ? 2 : 0;
  }
  return decoded;
}

void answer_model(Service& service, Exchange& exchange) {
  const std::string name = percent_decoded(std::string_view(exchange.request().path).substr(model_prefix.size()));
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
  Share(std::atomic<std::size_t>& used, std::size_t amount, std::size_t most, std::string_view unit)
      : used_(used), amount_(amount) {
    if (used_.fetch_add(amount_) + amount_ <= most) return;
    used_ -= amount_;
    throw HttpError(429, fmt::format("the queue is full: it holds at most {} {}", most, unit), "queue_full");
  }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { used_ -= amount_; }

 private:
  std::atomic<std::size_t>& used_;
  std::size_t amount_;
};

}  // namespace

void answer(Service& service, const Guard& guard, Exchange& exchange) {
  const Request& request = exchange.request();
  guard.check_site(exchange);
  const Route* route = find_route(request.path);
  if (route == nullptr) throw HttpError(404, "there is no route " + base::printable(request.path));
  if (request.method != route->method && (request.method != "HEAD" || route->method != "GET")) {
    exchange.add_header("Allow", route->method);
    if (request.method != "OPTIONS") throw HttpError(405, fmt::format("{} takes {}", route->path, route->method));
    exchange.send(200, "text/plain", "");
    return;
  }
  if (route->access != Access::open) guard.check_key(request);
  exchange.read_body();
  const Options& options = service.options;
  std::optional<Share> bytes;
  std::optional<Share> place;
  if (route->method == "POST") {
    bytes.emplace(service.admitted_bytes, request.body.size(), largest_bodies_at_once * options.body_bytes, "bytes");
  }
  if (route->access == Access::queued) {
    place.emplace(service.admitted, 1, options.scheduler.parallel + options.queue, "requests");
  }
  route->answer(service, exchange);
}

std::string_view route_label(std::string_view path) {
  const Route* route = find_route(path);
  return route != nullptr ? route->path : "other";
}

}  // namespace dunnock::server
