// The tokenizer's routes, in the shapes that lm-evaluation-harness reads.

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/json_writer.h"
#include "fields.h"
#include "routes.h"

namespace dunnock::server {
namespace {

std::string model_in_query(const HttpRequest& request) {
  constexpr std::string_view key = "&model=";
  std::string query = '&' + request.query;
  const std::size_t place = query.find(key);
  if (place == std::string::npos) return {};
  std::ranges::replace(query, '+', ' ');
  const std::string_view rest = std::string_view(query).substr(place + key.size());
  return base::percent_decoded(rest.substr(0, rest.find('&')));
}

}  // namespace

void answer_tokenize(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  // `content` is llama.cpp's name for it.
  const std::optional<base::Json> content = fields.find("content");
  const base::Json text = content ? *content : fields.require("prompt");
  const bool as_prompt = fields.get<bool>("add_special_tokens").value_or(false);
  fields.finish();

  const Model& model = service.models.use(exchange, fields.model()).model;
  const std::vector<Token> tokens =
      as_prompt ? model.tokenize_prompt(text.as_string()) : model.tokenize(text.as_string());
  base::JsonWriter out;
  out.begin_object().key("tokens").array(tokens).key("pieces").begin_array();
  for (const Token token : tokens) out.value(model.tokenizer()->piece(token));
  exchange.send_json(out.end_array().field("count", tokens.size()).end_object().text());
}

void answer_detokenize(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const std::vector<Token> tokens = reading("tokens", [&] { return read_ids(fields.require("tokens")); });
  fields.finish();
  const Model& model = service.models.use(exchange, fields.model()).model;
  const std::size_t vocabulary = model.info().vocabulary_size;
  for (const Token token : tokens) {
    if (token < 0 || static_cast<std::size_t>(token) >= vocabulary) {
      refuse("tokens", fmt::format("holds {}, but the model's ids run from 0 to {}", token, vocabulary - 1));
    }
  }
  std::size_t spelled = 0;
  const std::string text = text_of(model, tokens, spelled);
  exchange.send_json(
      base::JsonWriter().begin_object().field("prompt", text).field("content", text).end_object().text());
}

void answer_tokenizer_info(Service& service, Exchange& exchange) {
  const ServedModel& served = service.models.use(exchange, model_in_query(exchange.request));
  const Model& model = served.model;
  const Tokenizer& tokenizer = *model.tokenizer();
  base::JsonWriter out;
  const auto add_token = [&](const std::string& name, std::optional<Token> token) {
    out.key(name).raw(token ? base::json_quote(tokenizer.bytes(*token)) : "null");
    out.key(name + "_id").raw(token ? std::to_string(*token) : "null");
  };
  out.begin_object();
  add_token("bos_token", tokenizer.special().begin);
  add_token("eos_token", model.end_tokens().empty() ? std::nullopt : std::optional(model.end_tokens().front()));
  out.field("add_bos_token", tokenizer.special().add_begin).field("vocab_size", tokenizer.size());
  out.field("model_max_length", model.context_limit());
  out.key("chat_template").raw(served.can_chat() ? base::json_quote(served.chat_template(false).source()) : "null");
  exchange.send_json(out.end_object().text());
}

}  // namespace dunnock::server
