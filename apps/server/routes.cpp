#include "routes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

constexpr std::string_view model_prefix = "/v1/models/";

void answer_health(Service& /*service*/, Exchange& exchange) { exchange.send_json(R"({"status":"ok"})"); }

void answer_metrics(Service& service, Exchange& exchange) {
  exchange.send("text/plain; version=0.0.4; charset=utf-8", service.metrics.report(service.models.totals()));
}

std::string model_json(const Service& service, const ModelStatus& model) {
  base::JsonWriter out;
  out.begin_object().field("id", model.name).field("object", "model").field("created", service.started);
  out.field("owned_by", "dunnock").field("max_model_len", model.facts.context_limit);
  out.field("images", model.facts.images).field("audio", model.facts.audio);
  return out.field("chat", model.facts.can_chat).field("loaded", model.loaded).end_object().text();
}

void answer_models(Service& service, Exchange& exchange) {
  base::JsonWriter out;
  out.begin_object().field("object", "list").key("data").begin_array();
  for (const ModelStatus& model : service.models.list()) out.raw(model_json(service, model));
  exchange.send_json(out.end_array().end_object().text());
}

void answer_model(Service& service, Exchange& exchange) {
  const std::string name = base::percent_decoded(std::string_view(exchange.request.path).substr(model_prefix.size()));
  const ModelStatus model = service.models.find(name);
  if (name != model.name && service.models.list().size() == 1) {
    throw HttpError(404, fmt::format("the model here is '{}', not '{}'", model.name, base::printable(name)),
                    "model_not_found", "model");
  }
  exchange.send_json(model_json(service, model));
}

constexpr std::array routes = {
    Route{"POST", "/v1/completions", Access::queued, answer_completion},
    Route{"POST", "/v1/chat/completions", Access::queued, answer_chat},
    Route{"POST", "/v1/score", Access::queued, answer_score},
    Route{"POST", "/v1/decide", Access::queued, answer_decide},
    Route{"POST", "/v1/embeddings", Access::queued, answer_embeddings},
    Route{"POST", "/v1/rerank", Access::queued, answer_rerank},
    Route{"POST", "/v2/rerank", Access::queued, answer_rerank},
    Route{"POST", "/infill", Access::queued, answer_infill, infill_error},
    Route{"POST", "/tokenize", Access::keyed, answer_tokenize},
    Route{"POST", "/detokenize", Access::keyed, answer_detokenize},
    Route{"GET", "/tokenizer_info", Access::keyed, answer_tokenizer_info},
    Route{"GET", "/v1/models", Access::keyed, answer_models},
    Route{"GET", model_prefix, Access::keyed, answer_model},
    Route{"POST", "/v1/responses", Access::queued, answer_response, responses_error},
    Route{"POST", "/v1/responses/input_tokens", Access::keyed, answer_input_tokens},
    Route{"GET", responses_prefix, Access::keyed, answer_stored_response},
    Route{"DELETE", responses_prefix, Access::keyed, answer_delete_response},
    Route{"POST", "/v1/messages", Access::queued, answer_message, anthropic_error},
    Route{"POST", "/v1/messages/count_tokens", Access::keyed, answer_count_tokens, anthropic_error},
    Route{"POST", "/api/chat", Access::queued, answer_ollama_chat, ollama_error},
    Route{"POST", "/api/generate", Access::queued, answer_ollama_generate, ollama_error},
    Route{"POST", "/api/embed", Access::queued, answer_ollama_embed, ollama_error},
    Route{"POST", "/api/embeddings", Access::queued, answer_ollama_embedding, ollama_error},
    Route{"GET", "/api/tags", Access::keyed, answer_ollama_tags, ollama_error},
    Route{"GET", "/api/ps", Access::keyed, answer_ollama_ps, ollama_error},
    Route{"POST", "/api/show", Access::keyed, answer_ollama_show, ollama_error},
    Route{"GET", "/api/version", Access::keyed, answer_ollama_version, ollama_error},
    Route{"POST", "/api/pull", Access::keyed, refuse_ollama_management, ollama_error},
    Route{"POST", "/api/push", Access::keyed, refuse_ollama_management, ollama_error},
    Route{"POST", "/api/create", Access::keyed, refuse_ollama_management, ollama_error},
    Route{"POST", "/api/copy", Access::keyed, refuse_ollama_management, ollama_error},
    Route{"DELETE", "/api/delete", Access::keyed, refuse_ollama_management, ollama_error},
    Route{"GET", "/metrics", Access::keyed, answer_metrics},
    Route{"GET", "/health", Access::open, answer_health},
    Route{"GET", "/", Access::open, answer_page},
    Route{"GET", page_prefix, Access::open, answer_page},
    Route{"POST", "/page/markdown", Access::keyed, answer_markdown},
};

}  // namespace

std::span<const Route> all_routes() { return routes; }

const Route* find_route(const HttpRequest& request) {
  const std::string_view method = request.method == "HEAD" ? std::string_view("GET") : request.method;
  const bool is_exact = std::ranges::count(routes, request.path, &Route::path) > 0;
  const Route* first = nullptr;
  for (const Route& route : routes) {
    const bool is_prefix = route.path.size() > 1 && route.path.ends_with('/');
    if (is_exact ? request.path != route.path : !is_prefix || !request.path.starts_with(route.path)) continue;
    if (route.method == method) return &route;
    if (first == nullptr) first = &route;
  }
  return first;
}

std::string methods_of(std::string_view route_path) {
  std::string methods;
  for (const Route& route : routes) {
    if (route.path != route_path) continue;
    methods.append(methods.empty() ? "" : ", ").append(route.method == "GET" ? "GET, HEAD" : route.method);
  }
  return methods;
}

Exchange::ErrorFormat error_format_near(std::string_view path) {
  const Route* nearest = &routes.front();
  std::size_t most_shared = 0;
  const std::string asked = std::string(path) + '/';
  for (const Route& route : routes) {
    const std::string known = std::string(route.path) + '/';
    const auto shared =
        static_cast<std::size_t>(std::count(known.begin(), std::ranges::mismatch(known, asked).in1, '/'));
    if (shared <= most_shared) continue;
    nearest = &route;
    most_shared = shared;
  }
  return nearest->error_format;
}

}  // namespace dunnock::server
