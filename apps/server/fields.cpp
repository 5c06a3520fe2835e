#include "fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

using base::Json;

constexpr std::size_t most_depth = 64;
constexpr std::size_t most_candidates = 128;
constexpr std::size_t most_stops = 4096;
constexpr std::size_t most_stop_bytes = 256 << 10;  ///< Of all together.
constexpr std::string_view format_shape = R"({"type": "json_schema", "json_schema": {"name": NAME, "schema": SCHEMA}})";
constexpr std::string_view any_object = R"({"type": "object"})";

void read_stops(Fields& fields) {
  fields.read_option("stop", "stop");
  fields.read_option("ignore_eos", "ignore_stops");
  fields.read("stop_token_ids", [&](const Json& list) {
    base::JsonWriter sequences;
    sequences.begin_array();
    for (const Token id : read_ids(list)) sequences.begin_array().value(id).end_array();
    fields.set_option("stop_token_ids", "stop_tokens", sequences.end_array().text());
  });
}

void check_stops(const DecodeOptions& options) {
  const std::size_t count = options.stop.size() + options.stop_tokens.size();
  std::size_t bytes = 0;
  for (const std::string& stop : options.stop) bytes += stop.size();
  if (count > most_stops || bytes > most_stop_bytes) {
    refuse("stop", fmt::format("takes at most {} stops, of {} bytes together", most_stops, most_stop_bytes));
  }
  if (options.ignore_stops && count > 0) refuse("ignore_eos", "cannot be combined with stops");
}

/// A schema that lies where nobody looks for it would let any JSON pass, so no other key is allowed.
void check_format_keys(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const auto& [key, value] : object.members()) {
    if (value.is_null() || std::ranges::count(keys, key) > 0) continue;
    refuse("response_format",
           fmt::format("has no place for {}. The shape is {}", base::printable(value.path()), format_shape));
  }
}

void read_response_format(Fields& fields, const Json& format) {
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
  if (type != "text")
    fields.set_option("response_format", "json_schema", schema ? schema->dump() : std::string(any_object));
}

}  // namespace

Fields::Fields(const HttpRequest& request)
    : body_(Json::parse(request.body, {.name = "the request",
                                       .error = ErrorKind::invalid_argument,
                                       .max_depth = most_depth,
                                       .lone_surrogates = true})) {
  if (!body_.is_object()) body_.reject("expected a JSON object");
  // There is one model, and many clients can send only a name of their own.
  ignore({"model"});
}

std::optional<Json> Fields::find(std::string_view name) {
  known_.push_back(name);
  return body_.get(name);
}

Json Fields::require(std::string_view name) {
  std::optional<Json> value = find(name);
  if (!value) refuse(name, "is required");
  return std::move(*value);
}

bool Fields::is_null(std::string_view name) const { return body_.contains(name) && !body_.get(name); }

std::optional<std::size_t> Fields::count(std::string_view name, std::size_t least, std::size_t most) {
  const std::optional<std::size_t> value = get<std::size_t>(name);
  if (value && (*value < least || *value > most)) {
    refuse(name, fmt::format("must be from {} to {}, not {}", least, most, *value));
  }
  return value;
}

void Fields::read_option(std::string_view name, std::string_view option) {
  read(name, [&](const Json& value) { set_option(name, option, value.dump()); });
}

void Fields::set_option(std::string_view name, std::string_view option, std::string_view json) {
  options_.rename(option, std::string(name));
  options_.set(option, json);
}

CacheLabels Fields::cache_labels() {
  CacheLabels labels;
  for (const char* name : {"user", "safety_identifier", "prompt_cache_key", "cache_salt"}) {
    if (auto label = get<std::string>(name)) labels[name] = std::move(*label);
  }
  return labels;
}

Request Fields::request() {
  Request request = {.chat = options_.chat_options(),
                     .decode = options_.decode_options(),
                     .stream = get<bool>("stream").value_or(false),
                     .cache_labels = cache_labels()};
  check_stops(request.decode);
  // An answer reports its seed, and JavaScript could not send all 64 bits back.
  if (!request.decode.seed) request.decode.seed = std::random_device()();
  return request;
}

void Fields::ignore(std::initializer_list<std::string_view> names) { known_.insert(known_.end(), names); }

void Fields::allow_only(std::string_view name, std::string_view value) {
  const std::optional<Json> given = find(name);
  if (given && *given != Json::parse(value)) refuse(name, fmt::format("is supported only as {}", value));
}

void Fields::finish() const {
  for (const auto& [name, value] : body_.members()) {
    if (!value.is_null() && std::ranges::find(known_, name) == known_.end()) refuse(name, "is not supported");
  }
}

void refuse(std::string_view field, const std::string& problem) {
  const std::string name = base::printable(field);
  throw HttpError(400, fmt::format("the field '{}' {}", name, problem), {}, name);
}

void read_common_options(Fields& fields) {
  fields.ignore({"metadata", "store", "service_tier", "prediction", "prompt_cache_retention", "prompt_cache_options"});
  fields.count("n", 1, most_candidates);
  for (const char* name : {"n", "max_tokens", "seed", "regex", "grammar", "choices", "json_language"}) {
    fields.read_option(name, name);
  }
  for (const OptionInfo& option : option_table()) {
    if (option.group != OptionGroup::sampling) continue;
    // OpenAI allows a top_p of 0, which leaves only the likeliest token.
    if (option.name == "top_p" && fields.get<double>("top_p") == 0.0) {
      fields.set_option("top_p", "top_p", "1e-300");
    } else {
      fields.read_option(option.name, option.name);
    }
  }
  read_stops(fields);
  fields.read("response_format", [&](const Json& format) { read_response_format(fields, format); });
}

std::vector<Token> read_ids(const Json& list) {
  std::vector<Token> ids;
  for (const Json& id : list.items()) ids.push_back(id.as<Token>());
  return ids;
}

Input read_input(const Json& value) {
  if (value.is_array()) return read_ids(value);
  return value.as<std::string>();
}

std::vector<Token> prompt_tokens(const Model& model, const Input& prompt) {
  const auto* text = std::get_if<std::string>(&prompt);
  if (text == nullptr) return std::get<std::vector<Token>>(prompt);
  model.refuse_if_far_too_long(*text, "the prompt");
  return model.tokenize_prompt(*text);
}

std::string text_of(const Model& model, const Input& input, std::size_t& spelled) {
  constexpr std::size_t most_bytes = 32'000'000;
  const auto* tokens = std::get_if<std::vector<Token>>(&input);
  if (tokens == nullptr) return std::get<std::string>(input);
  for (const Token token : *tokens) spelled += model.tokenizer()->bytes(token).size();
  if (spelled > most_bytes) fail(ErrorKind::invalid_argument, "the ids spell more than {} bytes of text", most_bytes);
  return model.detokenize(*tokens);
}

}  // namespace dunnock::server
