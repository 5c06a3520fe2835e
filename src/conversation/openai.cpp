#include "dunnock/openai.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <limits>

#include "base/base64.h"
#include "base/fail.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::openai {
namespace {

using base::Json;

constexpr std::string_view format_shape = R"({"type": "json_schema", "json_schema": {"name": NAME, "schema": SCHEMA}})";
constexpr std::string_view any_object = R"({"type": "object"})";

struct Effort {
  std::string_view word;
  std::optional<std::size_t> thinking_budget;
};

constexpr std::array efforts = {Effort{"minimal", 128}, Effort{"low", 1024}, Effort{"medium", 8192},
                                Effort{"high", {}},     Effort{"xhigh", {}}, Effort{"max", {}}};

/// Returns false if the template has no such variable. One that the request sets itself stays.
bool pass_to_template(const ChatTemplate& chat_template, std::string_view name, std::string_view word,
                      ChatOptions& chat) {
  // Only a mention inside a tag counts, since the template's own text may use the word.
  const std::string& source = chat_template.source();
  const auto in_tag = [&](std::size_t place) {
    const std::size_t brace = source.find_last_of("{}", place);
    return brace != std::string::npos && source[brace] == '{' && source[brace + 1] != '#';
  };
  std::size_t place = source.find(name);
  while (place != std::string::npos && !in_tag(place)) place = source.find(name, place + 1);
  if (place == std::string::npos) return false;

  const Json given = Json::parse(chat.variables.empty() ? "{}" : chat.variables);
  base::JsonWriter out;
  out.begin_object();
  for (const auto& [key, value] : given.members()) out.key(key).raw(value.dump());
  if (!given.contains(name)) out.field(name, word);
  chat.variables = out.end_object().text();
  return true;
}

void instruct(std::vector<Message>& messages, const std::string& sentence) {
  if (messages.empty()) return;
  if (messages.front().role == "system" || messages.front().role == "developer") {
    messages.front().content += "\n\n" + sentence;
  } else {
    messages.insert(messages.begin(), {.role = "system", .content = sentence});
  }
}

[[noreturn]] void refuse(std::string_view field, std::string_view problem) {
  fail(ErrorKind::invalid_argument, "the field '{}' {}", field, problem);
}

/// A schema that lies where nobody looks for it would let any JSON pass, so no other key is allowed.
void check_format_keys(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const auto& [key, value] : object.members()) {
    if (value.is_null() || std::ranges::count(keys, key) > 0) continue;
    refuse("response_format",
           fmt::format("has no place for {}. The shape is {}", base::printable(value.path()), format_shape));
  }
}

/// Takes one stop or a list, and gives a list.
std::string without_empty_stops(const Json& value) {
  base::JsonWriter stops;
  const auto add = [&](const Json& stop) {
    if (!stop.is_string() || !stop.as_string().empty()) stops.raw(stop.dump());
  };
  stops.begin_array();
  if (value.is_array()) {
    for (const Json& stop : value.items()) add(stop);
  } else {
    add(value);
  }
  return stops.end_array().text();
}

/// Leaves the object open.
base::JsonWriter& begin_token(base::JsonWriter& out, const Tokenizer& tokenizer, const TokenLogprob& entry) {
  out.begin_object().field("id", entry.token).field("token", token_label(tokenizer, entry.token));
  out.field("logprob", entry.logprob).key("bytes").begin_array();
  for (const char byte : tokenizer.bytes(entry.token)) out.value(static_cast<unsigned char>(byte));
  return out.end_array();
}

}  // namespace

std::string table_value(std::string_view option, std::string_view json) {
  const auto is = [&](double number) {
    const Json value = Json::parse(json);
    return value.is_number() && value.as_double() == number;
  };
  if (option == "max_tokens" && (is(-1) || is(-2))) return std::to_string(std::numeric_limits<std::size_t>::max());
  if (option == "top_k" && is(-1)) return "0";
  if (option == "top_p" && is(0)) return "1e-300";
  return option == "stop" ? without_empty_stops(Json::parse(json)) : std::string(json);
}

std::optional<std::string> schema_of_response_format(std::string_view json) {
  // Within a request, so that errors give the paths that its writer knows.
  const Json request = Json::parse(fmt::format(R"({{"response_format":{}}})", json),
                                   {.name = "the request", .error = ErrorKind::invalid_argument});
  const Json format = request.at("response_format");
  const std::string_view type = format.at("type").as_string();
  if (type != "text" && type != "json_object" && type != "json_schema") {
    refuse("response_format", "must have the type text, json_object or json_schema");
  }
  const std::optional<Json> wrapper = format.get("json_schema");
  if (wrapper) check_format_keys(format, {"type", "json_schema", "strict"});
  if (wrapper) check_format_keys(*wrapper, {"name", "description", "strict", "schema"});
  check_format_keys(format, {"type", "json_schema", "name", "description", "strict", "schema"});
  const std::optional<Json> schema = wrapper.value_or(format).get("schema");
  if (type == "text" ? schema.has_value() : type == "json_schema" && !wrapper && !schema) {
    refuse("response_format", fmt::format("takes a schema in the shape {}", format_shape));
  }
  if (type == "text") return std::nullopt;
  return schema ? schema->dump() : std::string(any_object);
}

bool is_effort(std::string_view word) { return std::ranges::count(efforts, word, &Effort::word) > 0; }

void apply_style(const Style& style, const ChatTemplate& chat_template, std::vector<Message>& messages,
                 ChatOptions& chat) {
  const auto effort = std::ranges::find(efforts, style.effort, &Effort::word);
  if (effort != efforts.end() && !pass_to_template(chat_template, "reasoning_effort", effort->word, chat)) {
    if (!chat.thinking_budget) chat.thinking_budget = effort->thinking_budget;
  }

  const std::string& verbosity = style.verbosity;
  if (verbosity.empty()) return;
  if (verbosity != "low" && verbosity != "medium" && verbosity != "high") {
    refuse("verbosity", "must be low, medium or high");
  }
  if (pass_to_template(chat_template, "verbosity", verbosity, chat) || verbosity == "medium") return;
  instruct(messages, verbosity == "low" ? "Keep your answers brief." : "Give detailed answers.");
}

std::string token_label(const Tokenizer& tokenizer, Token token) {
  const std::string_view bytes = tokenizer.bytes(token);
  if (base::is_valid_utf8(bytes)) return std::string(bytes);
  std::string label = "bytes:";
  for (const char byte : bytes) label += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return label;
}

void append_logprobs(const Model& model, const Piece& piece, std::string& list) {
  const Tokenizer& tokenizer = *model.tokenizer();
  std::size_t count = piece.tokens.size();
  // As at OpenAI, the token that ends a message is no part of its content.
  const bool stopped = piece.finish_reason == FinishReason::stop && count > 0;
  if (stopped && std::ranges::count(model.end_tokens(), piece.tokens.back()) > 0) --count;
  for (std::size_t i = 0; i < count; ++i) {
    base::JsonWriter out;
    begin_token(out, tokenizer, {piece.tokens[i], piece.logprobs[i]}).key("top_logprobs").begin_array();
    for (std::size_t rank = 0; !piece.top_logprobs.empty() && rank < piece.top_logprobs[i].size(); ++rank) {
      begin_token(out, tokenizer, piece.top_logprobs[i][rank]).end_object();
    }
    list.append(list.empty() ? "" : ",").append(out.end_array().end_object().text());
  }
}

std::string embedding_to_json(std::size_t index, std::span<const float> values, bool base64) {
  base::JsonWriter out;
  out.begin_object().field("object", "embedding").field("index", index).key("embedding");
  if (!base64) return out.array(values).end_object().text();
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  return out.value(base::encode_base64(bytes)).end_object().text();
}

}  // namespace dunnock::openai
