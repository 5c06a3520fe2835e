#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "exchange.h"
#include "service.h"

namespace dunnock::server {

enum class Access : std::uint8_t {
  open,    ///< Needs no key. It is answered on the connections' thread, so it must take no time.
  keyed,   ///< It is answered on a thread of the pool.
  queued,  ///< Keyed, and counted against the queue.
};

std::string openai_error(const HttpError& error, bool in_stream);
std::string infill_error(const HttpError& error, bool in_stream);
std::string responses_error(const HttpError& error, bool in_stream);
std::string anthropic_error(const HttpError& error, bool in_stream);
std::string ollama_error(const HttpError& error, bool in_stream);

inline constexpr std::string_view responses_prefix = "/v1/responses/";
inline constexpr std::string_view page_prefix = "/page/";

struct Route {
  std::string_view method;
  std::string_view
      path;  ///< One that ends in a slash, other than the root, also takes what lies under it and has no row.
  Access access;
  void (*answer)(Service&, Exchange&);  ///< Answers, throws, or leaves the answer to the engine.
  Exchange::ErrorFormat error_format = openai_error;
};

std::span<const Route> all_routes();

/// The row of the request's path and method, or else the first of its path. Null if there is none.
const Route* find_route(const HttpRequest& request);

/// As the Allow header lists them.
std::string methods_of(std::string_view route_path);

/// That of the protocol to which an unknown path seems to belong.
Exchange::ErrorFormat error_format_near(std::string_view path);

void answer_completion(Service& service, Exchange& exchange);
void answer_chat(Service& service, Exchange& exchange);
void answer_infill(Service& service, Exchange& exchange);
void answer_score(Service& service, Exchange& exchange);
void answer_decide(Service& service, Exchange& exchange);
void answer_embeddings(Service& service, Exchange& exchange);
void answer_rerank(Service& service, Exchange& exchange);
void answer_tokenize(Service& service, Exchange& exchange);
void answer_detokenize(Service& service, Exchange& exchange);
void answer_tokenizer_info(Service& service, Exchange& exchange);

void answer_page(Service& service, Exchange& exchange);
void answer_markdown(Service& service, Exchange& exchange);

void answer_response(Service& service, Exchange& exchange);
void answer_input_tokens(Service& service, Exchange& exchange);
void answer_stored_response(Service& service, Exchange& exchange);
void answer_delete_response(Service& service, Exchange& exchange);

void answer_message(Service& service, Exchange& exchange);
void answer_count_tokens(Service& service, Exchange& exchange);

void answer_ollama_chat(Service& service, Exchange& exchange);
void answer_ollama_generate(Service& service, Exchange& exchange);
void answer_ollama_embed(Service& service, Exchange& exchange);
void answer_ollama_embedding(Service& service, Exchange& exchange);
void answer_ollama_tags(Service& service, Exchange& exchange);
void answer_ollama_ps(Service& service, Exchange& exchange);
void answer_ollama_show(Service& service, Exchange& exchange);
void answer_ollama_version(Service& service, Exchange& exchange);
void refuse_ollama_management(Service& service, Exchange& exchange);

}  // namespace dunnock::server
