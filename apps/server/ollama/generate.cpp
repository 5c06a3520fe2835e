// /api/chat and /api/generate

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_writer.h"
#include "infill_prompt.h"
#include "ollama/output.h"
#include "routes.h"
#include "translate.h"

namespace dunnock::server {
namespace ollama {
namespace {

using base::Json;

/// Ollama's penalties look back over so many tokens, and ours over all of them.
void read_penalty_window(Fields& options) {
  const std::int64_t window = options.get<std::int64_t>("repeat_last_n").value_or(-1);
  if (window < 0) return;
  const auto turn_off = [&](std::string_view name, std::string_view option, const char* off) {
    if (window == 0) options.set_option(name, option, off);
    if (window > 0 && options.find(name).value_or(Json::parse(off)) != Json::parse(off)) {
      refuse(options.label("repeat_last_n"), "must be -1 (all tokens) or 0 (none) beside a penalty");
    }
  };
  turn_off("repeat_penalty", "repetition_penalty", "1");
  turn_off("presence_penalty", "presence_penalty", "0");
  turn_off("frequency_penalty", "frequency_penalty", "0");
}

void read_options(Fields& options) {
  // The server's flags say how a model is loaded, and no prompt is ever cut to fit `num_ctx`.
  options.ignore({"num_ctx", "num_keep", "num_batch", "num_gpu", "main_gpu", "num_thread", "numa", "low_vram", "f16_kv",
                  "logits_all", "vocab_only", "use_mmap", "use_mlock", "embedding_only", "draft_num_predict"});
  // Ollama itself ignores the first, and the others need `mirostat`.
  options.ignore({"penalize_newline", "mirostat_tau", "mirostat_eta"});
  options.allow_only("mirostat", "0");
  options.allow_only("tfs_z", "1");
  options.allow_only("typical_p", "1");
  options.read_option("seed", "seed");
  options.read_option("num_predict", "max_tokens");
  read_sampling(options);
  read_penalty_window(options);
  options.read_option("stop", "stop");
}

void read_format(Fields& fields, const Json& format) {
  if (!format.is_string()) {
    fields.set_option("format", "json_schema", format.dump());
  } else if (format.as_string() == "json") {
    fields.set_option("format", "json_schema", any_json_object);
  } else if (!format.as_string().empty()) {
    refuse("format", R"(must be "json" or a JSON Schema)");
  }
}

/// What the two routes have in common.
Request read_request(Fields& fields) {
  fields.ignore({"truncate", "shift"});  // A prompt that does not fit is an error.
  read_options(fields.nested("options"));
  fields.read("format", [&](const Json& format) { read_format(fields, format); });
  read_think(fields, "think");
  fields.count("top_logprobs", 0, most_top_logprobs);
  for (const char* name : {"logprobs", "top_logprobs"}) fields.read_option(name, name);
  Request request = fields.request();
  if (!request.decode.logprobs) request.decode.top_logprobs = 0;
  request.stream = fields.get<bool>("stream").value_or(true);
  return request;
}

std::string text_field(Fields& fields, std::string_view name) { return fields.get<std::string>(name).value_or(""); }

std::vector<Message> read_context(const Json& context) {
  if (context.size() == 0) return {};
  if (context == Json::parse(context_with_media)) refuse("context", "cannot hold a picture: go on with /api/chat");
  try {
    std::string json;
    for (const Json& byte : context.items()) json += static_cast<char>(byte.as<unsigned char>());
    return messages_from_json(json);
  } catch (const Error&) {
    refuse("context", "must be one that this server gave");
  }
}

/// A new system message takes the place of the one that the context began with.
std::vector<Message> read_conversation(Fields& fields, std::string prompt) {
  std::vector<Message> messages;
  fields.read("context", [&](const Json& context) { messages = read_context(context); });
  if (std::string system = text_field(fields, "system"); !system.empty()) {
    if (messages.empty() || messages.front().role != "system") messages.insert(messages.begin(), {.role = "system"});
    messages.front().content = std::move(system);
  }
  messages.push_back({.role = "user", .content = std::move(prompt)});
  return messages;
}

/// Editors send a template of only the prompt, to complete code.
bool is_raw(Fields& fields) {
  std::string source = text_field(fields, "template");
  std::erase(source, ' ');
  if (!source.empty() && source != "{{.Prompt}}") refuse("template", "is supported only as {{ .Prompt }}");
  return fields.get<bool>("raw").value_or(false) || !source.empty();
}

/// A request with no input loads the model, or with a `keep_alive` of 0 unloads it.
void load_or_unload(Api api, Service& service, Exchange& exchange, Fields& fields) {
  const KeepAlive keep_alive = read_keep_alive(fields);
  const ModelStatus status = service.models.find(fields.model());
  const bool unloads = keep_alive == std::chrono::seconds(0) && service.models.list().size() > 1;
  if (status.loaded || !unloads) service.models.use(exchange, status.name, keep_alive);
  exchange.send_json(empty_answer(api, status.name, unloads ? "unload" : "load"));
}

}  // namespace
}  // namespace ollama

void answer_ollama_chat(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  std::vector<Message> messages;
  fields.read("messages", [&](const base::Json& list) { messages = messages_from_json(list.dump()); });
  fields.read_option("tools", "tools");
  fields.read_option("continue_final_message", "continue_final_message");
  Request request = ollama::read_request(fields);
  const KeepAlive keep_alive = read_keep_alive(fields);
  fields.finish();
  if (messages.empty()) {
    ollama::load_or_unload(ollama::Api::chat, service, exchange, fields);
    return;
  }
  request.messages = std::move(messages);
  ollama::answer(ollama::Api::chat, service.models.use(exchange, fields.model(), keep_alive), exchange,
                 std::move(request));
}

void answer_ollama_generate(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const std::string prompt = ollama::text_field(fields, "prompt");
  const bool raw = ollama::is_raw(fields);
  std::vector<Message> messages = ollama::read_conversation(fields, prompt);
  if (raw && messages.size() > 1) refuse("raw", "cannot be combined with system or context");
  const std::string suffix = ollama::text_field(fields, "suffix");
  if (!suffix.empty() && (raw || messages.size() > 1))
    refuse("suffix", "cannot be combined with raw, system or context");
  fields.read("images", [&](const base::Json& images) {
    for (const base::Json& image : images.items()) messages.back().media.emplace_back(read_media(image));
  });
  const bool has_media = !messages.back().media.empty();
  if (has_media && (raw || !suffix.empty())) refuse("images", "cannot be combined with raw or suffix");
  Request request = ollama::read_request(fields);
  const KeepAlive keep_alive = read_keep_alive(fields);
  fields.finish();
  if (prompt.empty() && suffix.empty() && !has_media) {
    ollama::load_or_unload(ollama::Api::generate, service, exchange, fields);
    return;
  }
  const ServedModel& served = service.models.use(exchange, fields.model(), keep_alive);
  if (!suffix.empty()) {
    request.decode.token_healing = true;
    reading("suffix", [&] { set_infill_prompt(served, {prompt, suffix}, request); });
  } else if (raw) {
    request.prompts.push_back({prompt, reading("prompt", [&] { return prompt_tokens(served.model, prompt); })});
    reading("prompt", [&] { served.scheduler.check(request.prompts.front().tokens); });
  } else {
    request.messages = std::move(messages);
  }
  ollama::answer(ollama::Api::generate, served, exchange, std::move(request));
}

std::string ollama_error(const HttpError& error, bool in_stream) {
  return base::JsonWriter().begin_object().field("error", error.what()).end_object().text() + (in_stream ? "\n" : "");
}

}  // namespace dunnock::server
