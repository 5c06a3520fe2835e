// /v1/messages

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "anthropic/input.h"
#include "anthropic/output.h"
#include "base/json_writer.h"
#include "routes.h"
#include "translate.h"

namespace dunnock::server {
namespace anthropic {
namespace {

using base::Json;

struct Translated {
  Request request;
  bool shows_thinking;
};

void read_format(Fields& fields, std::string_view name) {
  fields.read(name, [&](const Json& format) {
    check_keys(format, {"type", "schema"});
    one_of(format.at("type"), {"json_schema"});
    fields.set_option(name, "json_schema", format.at("schema").dump());
  });
}

void read_output_config(Fields& fields) {
  read_format(fields, "output_format");
  Fields& config = fields.nested("output_config");
  read_format(config, "format");
  config.read_effort("effort");
}

/// Returns whether the answer is to show it.
bool read_thinking(Fields& fields) {
  if (!fields.find("thinking")) return true;
  Fields& thinking = fields.nested("thinking");
  const std::string_view type =
      reading("thinking", [&] { return one_of(thinking.require("type"), {"enabled", "adaptive", "disabled"}); });
  thinking.set_option("type", "thinking", type == "disabled" ? "false" : "true");
  thinking.read_option("budget_tokens", "thinking_budget");
  return thinking.get<std::string>("display") != "omitted";
}

/// The SDK's runner of tools asks the server to hold the conversation. When told that it is not found, it sends all of
/// it.
void read_thread(Fields& fields) {
  fields.read("thread", [](const Json& thread) {
    if (one_of(thread.at("type"), {"create", "continue"}) == "create") return;
    throw HttpError(404, "this server holds no threads: send the whole conversation", "thread_not_found", "thread");
  });
}

Translated translate(Fields& fields) {
  for (const char* name : {"container", "mcp_servers", "compaction"}) {
    const std::optional<Json> value = fields.find(name);
    if (value && value->dump() != "[]") refuse(name, "needs a service that Anthropic hosts, and is not supported");
  }
  read_thread(fields);
  fields.ignore({"cache_control", "service_tier", "inference_geo", "speed", "diagnostics"});
  const bool parallel_calls = read_tools(fields);
  fields.read_option("max_tokens", "max_tokens");
  fields.read_option("seed", "seed");
  fields.read_option("chat_template_kwargs", "variables");
  fields.read_option("continue_final_message", "continue_final_message");
  read_sampling(fields);
  read_stop_strings(fields, "stop_sequences");
  read_output_config(fields);
  const bool shows_thinking = read_thinking(fields);

  Request request = fields.request();
  request.messages = read_conversation(fields);
  request.chat.parallel_calls = parallel_calls;
  fields.read("metadata", [&](const Json& metadata) {
    if (const auto user = metadata.get("user_id")) request.cache_labels.try_emplace("user", user->as_string());
  });
  fields.finish();
  return {std::move(request), shows_thinking};
}

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 408:
      return "timeout_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

}  // namespace
}  // namespace anthropic

void answer_message(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model());
  auto [request, shows_thinking] = anthropic::translate(fields);
  auto responder = anthropic::make_responder(served, exchange, request, shows_thinking);
  generate(served, exchange, std::move(request), std::move(responder));
}

void answer_count_tokens(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model());
  const Request request = anthropic::translate(fields).request;
  exchange.send_json(fmt::format(R"({{"input_tokens":{}}})", render_chat(served, request).tokens().size()));
}

std::string anthropic_error(const HttpError& error, bool in_stream) {
  const auto members = [&](base::JsonWriter& out) {
    out.key("error").begin_object().field("type", anthropic::error_type(error.status));
    out.field("message", error.what());
    if (!error.code.empty()) out.key("details").begin_object().field("error_code", error.code).end_object();
    out.end_object();
  };
  if (in_stream) return typed_event("error", members);
  base::JsonWriter out = typed("error");
  members(out);
  return out.end_object().text();
}

}  // namespace dunnock::server
