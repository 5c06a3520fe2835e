#include "openai/envelope.h"

#include <fmt/core.h>

#include <ctime>
#include <utility>

#include "base/json_writer.h"
#include "routes.h"
#include "translate.h"

namespace dunnock::server {
namespace {

constexpr std::size_t id_digits = 24;

std::string usage_json(const Usage& usage) {
  base::JsonWriter out;
  out.begin_object().field("prompt_tokens", usage.prompt_tokens).field("completion_tokens", usage.completion_tokens);
  out.field("total_tokens", usage.prompt_tokens + usage.completion_tokens);
  out.key("prompt_tokens_details").begin_object().field("cached_tokens", usage.cached_tokens).end_object();
  return out.end_object().text();
}

}  // namespace

Envelope::Envelope(const ServedModel& served, Exchange& exchange, Fields& fields, const Kind& kind,
                   const Request& request)
    : Responder(served, exchange, request) {
  fields.read("stream_options",
              [&](const base::Json& options) { streams_usage_ = options.get("include_usage", false); });
  base::JsonWriter out;
  out.begin_object().field("id", std::string(kind.id_prefix) + random_id().substr(0, id_digits));
  out.field("object", streaming_ ? kind.streamed_object : kind.object).field("created", std::time(nullptr));
  opening_ = out.field("model", served.name).field("seed", seed_).key("choices").begin_array().text();
}

void Envelope::add(std::size_t index, std::string choice) {
  if (streaming_) {
    exchange_.send_part(event_stream, event(opening_ + choice + (streams_usage_ ? R"(],"usage":null})" : "]}")));
  } else {
    choices_[index] = std::move(choice);
  }
}

void Envelope::on_end(const Usage& usage, const SamplingOptions& sampling) {
  std::string json = opening_;
  // Each choice is freed as it is copied, since an answer can be large.
  for (auto& [index, choice] : choices_) json.append(index > 0 ? "," : "").append(std::exchange(choice, {}));
  json += fmt::format(R"(],"usage":{},"sampling":{}}})", usage_json(usage), sampling_to_json(sampling));
  if (streaming_) {
    exchange_.send_part(event_stream, (streams_usage_ ? event(json) : "") + event("[DONE]"), true);
  } else {
    exchange_.send_json(std::move(json));
  }
}

std::string openai_error(const HttpError& error, bool in_stream) {
  base::JsonWriter out;
  const char* client_type = error.status == 429 ? "rate_limit_error" : "invalid_request_error";
  out.begin_object().key("error").begin_object().field("message", error.what());
  out.field("type", error.status >= 500 ? "server_error" : client_type);
  out.key("param").raw(text_or_null(error.param)).key("code").raw(text_or_null(error.code));
  out.end_object().end_object();
  return in_stream ? event(out.text()) + event("[DONE]") : out.text();
}

std::string_view finish_reason_json(std::optional<FinishReason> reason) {
  if (!reason) return "null";
  return reason == FinishReason::stop ? R"("stop")" : R"("length")";
}

}  // namespace dunnock::server
