// /v1/responses

#include <fmt/core.h>

#include <cstddef>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "responses/ids.h"
#include "responses/input.h"
#include "responses/output.h"
#include "responses/tools.h"
#include "routes.h"
#include "translate.h"

namespace dunnock::server {
namespace responses {
namespace {

using base::Json;

constexpr std::size_t most_stored_conversation_bytes = ResponseStore::most_bytes / 4;
constexpr std::size_t most_stored_media_bytes = ResponseStore::most_bytes / 2;

struct Translated {
  Request request;
  Toolset tools;
  std::vector<Message> conversation;  ///< The messages without the instructions.
};

void read_format(Fields& text, const Json& format) {
  const std::string_view type = one_of(format.at("type"), {"text", "json_object", "json_schema"});
  if (type == "json_schema") {
    check_keys(format, {"type", "name", "description", "strict", "schema"});
    text.set_option("format", "json_schema", format.at("schema").dump());
    return;
  }
  check_keys(format, {"type"});
  if (type == "json_object") text.set_option("format", "json_schema", any_json_object);
}

/// All else that can be included belongs to hosted tools or to encrypted reasoning, which no output here has.
void read_logprobs(Fields& fields) {
  fields.read("include", [&](const Json& list) {
    for (const Json& name : list.items()) {
      if (name.as_string() == "message.output_text.logprobs") fields.set_option("include", "logprobs", "true");
    }
  });
  if (fields.count("top_logprobs", 0, most_top_logprobs) > 0U) fields.set_option("top_logprobs", "logprobs", "true");
  fields.read_option("top_logprobs", "top_logprobs");
}

void read_reasoning(Fields& fields, std::vector<Message>& messages) {
  Fields& reasoning = fields.nested("reasoning");
  reasoning.read_effort("effort");
  reasoning.ignore({"summary", "generate_summary"});  // The thinking itself is given.
  reasoning.allow_only("mode", R"("standard")");
  reasoning.read("context", [&](const Json& context) {
    if (one_of(context, {"auto", "all_turns", "current_turn"}) != "current_turn") return;
    bool earlier = false;
    for (std::size_t i = messages.size(); i-- > 0;) {
      earlier = earlier || messages[i].role == "user";
      if (earlier) messages[i].thinking.clear();
    }
  });
}

void refuse_hosted_features(Fields& fields) {
  for (const char* name : {"conversation", "prompt", "moderation", "context_management"}) {
    if (fields.find(name)) refuse(name, "needs a service that OpenAI hosts, and is not supported");
  }
  fields.allow_only("background", "false");
  // It limits the calls of hosted tools alone.
  fields.ignore({"max_tool_calls"});
}

Translated translate(Fields& fields, const History& history) {
  refuse_hosted_features(fields);
  fields.ignore({"metadata", "client_metadata", "service_tier", "storage_routing", "stream_options",
                 "prompt_cache_retention", "prompt_cache_options"});
  // Either way, a prompt that does not fit is an error, and one that fits is whole.
  fields.read("truncation", [](const Json& word) { one_of(word, {"auto", "disabled"}); });

  std::vector<Message> conversation = read_conversation(fields, history);
  std::vector<Message> messages = conversation;
  if (auto instructions = fields.get<std::string>("instructions"); instructions && !instructions->empty()) {
    messages.insert(messages.begin(), {.role = "system", .content = std::move(*instructions)});
  }

  Toolset tools = read_tools(fields);
  fields.read_option("parallel_tool_calls", "parallel_calls");
  fields.read_option("max_output_tokens", "max_tokens");
  fields.read_option("seed", "seed");
  fields.read_option("chat_template_kwargs", "variables");
  read_sampling(fields);
  fields.read_option("stop", "stop");
  read_logprobs(fields);
  read_reasoning(fields, messages);
  Fields& text = fields.nested("text");
  text.read("format", [&](const Json& format) { read_format(text, format); });

  Request request = fields.request();
  request.messages = std::move(messages);
  request.verbosity = text.get<std::string>("verbosity").value_or("");
  request.chat.continue_final_message = false;
  return {std::move(request), std::move(tools), std::move(conversation)};
}

History history_of(Service& service, const Exchange& exchange, Fields& fields) {
  return {service.responses, exchange.request.api_key, cache_scope(exchange.request, fields.cache_labels()).partition};
}

void repeat_settings(base::JsonWriter& out, Fields& fields) {
  const auto repeat = [&](std::string_view name, const char* absent) {
    const std::optional<Json> given = fields.find(name);
    out.key(name).raw(given ? given->dump() : absent);
  };
  for (const char* name : {"instructions", "previous_response_id", "max_output_tokens", "reasoning", "user",
                           "safety_identifier", "prompt_cache_key"}) {
    repeat(name, "null");
  }
  repeat("metadata", "{}");
  repeat("text", R"({"format":{"type":"text"}})");
  repeat("tool_choice", R"("auto")");
  repeat("parallel_tool_calls", "true");
  repeat("top_logprobs", "0");
  repeat("store", "true");
  out.field("truncation", "disabled").field("background", false);
}

/// These requests have no body, and so no labels. The key and the id, which cannot be guessed, are enough.
std::shared_ptr<const StoredResponse> find_in_path(Service& service, const HttpRequest& request) {
  const std::string_view id = std::string_view(request.path).substr(responses_prefix.size());
  if (id.find('/') != std::string_view::npos)
    throw HttpError(404, "there is no route " + base::printable(request.path));
  auto stored = service.responses.find(id, request.api_key);
  if (!stored) throw HttpError(404, no_such_response(id), "not_found");
  return stored;
}

}  // namespace
}  // namespace responses

void answer_response(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model());
  const responses::History history = responses::history_of(service, exchange, fields);
  auto [request, tools, conversation] = responses::translate(fields, history);
  const bool stores = fields.get<bool>("store").value_or(true);
  fields.finish();

  responses::Opening opening = {.id = responses::new_response_id(), .tools = std::move(tools)};
  opening.settings.begin_object().field("id", opening.id).field("object", "response").field("model", served.name);
  opening.settings.field("created_at", std::time(nullptr)).field("seed", *request.decode.seed);
  responses::repeat_settings(opening.settings, fields);
  if (stores) {
    if (bytes_of(conversation) > responses::most_stored_conversation_bytes) {
      refuse("store", fmt::format("must be false for a conversation of more than {} bytes",
                                  responses::most_stored_conversation_bytes));
    }
    if (media_bytes_of(conversation) > responses::most_stored_media_bytes) {
      refuse("store", fmt::format("must be false for a conversation with more than {} bytes of pictures and sound",
                                  responses::most_stored_media_bytes));
    }
    opening.to_store = {opening.id, history.api_key, history.partition, std::move(conversation)};
  }
  auto responder = responses::make_responder(served, exchange, request, service.responses, std::move(opening));
  request.stream = false;  // The last event repeats the whole answer, so a stream has the limits of one that is held.
  generate(served, exchange, std::move(request), std::move(responder));
}

void answer_input_tokens(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model());
  const Request request = responses::translate(fields, responses::history_of(service, exchange, fields)).request;
  fields.finish();
  exchange.send_json(fmt::format(R"({{"object":"response.input_tokens","input_tokens":{}}})",
                                 render_chat(served, request).tokens().size()));
}

void answer_stored_response(Service& service, Exchange& exchange) {
  if (exchange.request.query.find("stream=true") != std::string::npos) {
    refuse("stream", "is not supported for a stored response");
  }
  exchange.send_json(responses::find_in_path(service, exchange.request)->json);
}

void answer_delete_response(Service& service, Exchange& exchange) {
  const std::string id = responses::find_in_path(service, exchange.request)->id;
  service.responses.erase(id);
  exchange.send_json(fmt::format(R"({{"id":"{}","object":"response.deleted","deleted":true}})", id));
}

std::string responses_error(const HttpError& error, bool in_stream) {
  std::string whole = openai_error(error, false);
  if (!in_stream) return whole;
  return typed_event("error", [&](base::JsonWriter& out) {
    // An error can come from any thread, so it has a number that is later than every other.
    out.field("sequence_number", 2'147'483'647).field("message", error.what());
    out.key("code").raw(text_or_null(error.code)).key("param").raw(text_or_null(error.param));
    // OpenAI's clients raise an exception for an event with this member.
    out.key("error").raw(base::Json::parse(whole).at("error").dump());
  });
}

}  // namespace dunnock::server
