#include "routes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

#include "page_files.inc"

constexpr std::string_view model_prefix = "/v1/models/";

void answer_page(Service& /*service*/, Exchange& exchange) {
  const std::string& path = exchange.request.path;
  exchange.add_header("Content-Security-Policy",
                      "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
                      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
  if (path == "/page.css") {
    exchange.send("text/css; charset=utf-8", std::string(page_css));
  } else if (path == "/page.js") {
    exchange.send("text/javascript; charset=utf-8", std::string(page_js));
  } else {
    exchange.send("text/html; charset=utf-8", std::string(page_html));
  }
}

void answer_health(Service& /*service*/, Exchange& exchange) { exchange.send_json(R"({"status":"ok"})"); }

void answer_metrics(Service& service, Exchange& exchange) {
  exchange.send("text/plain; version=0.0.4; charset=utf-8",
                service.metrics.report(service.scheduler.stats(), service.model.kv_bytes(), service.options.kv_budget));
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
  const std::string name = base::percent_decoded(std::string_view(exchange.request.path).substr(model_prefix.size()));
  if (name != service.name) {
    throw HttpError(404, fmt::format("the model here is '{}', not '{}'", service.name, base::printable(name)),
                    "model_not_found", "model");
  }
  exchange.send_json(model_json(service));
}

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

}  // namespace

const Route* find_route(std::string_view path) {
  const auto found = std::ranges::find(routes, path.starts_with(model_prefix) ? model_prefix : path, &Route::path);
  return found == routes.end() ? nullptr : &*found;
}

}  // namespace dunnock::server
