#include "fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <random>

#include "base/utf8.h"
#include "dunnock/constraints.h"

namespace dunnock::server {
namespace {

using base::Json;

constexpr std::size_t most_depth = 64;
constexpr std::size_t most_candidates = 128;
constexpr std::size_t most_stops = 64;
constexpr std::size_t most_stop_bytes = 1024;

std::vector<std::string> read_strings(const Json& value) {
  if (!value.is_array()) return {value.as<std::string>()};
  std::vector<std::string> strings;
  for (const Json& item : value.items()) strings.push_back(item.as<std::string>());
  return strings;
}

void read_stops(Fields& fields, DecodeOptions& options) {
  if (const auto stop = fields.find("stop")) options.stop = read_strings(*stop);
  if (const auto ids = fields.find("stop_token_ids")) {
    for (const Token id : read_ids(*ids)) options.stop_tokens.push_back({id});
  }
  const std::size_t count = options.stop.size() + options.stop_tokens.size();
  const auto is_long = [](const std::string& stop) { return stop.size() > most_stop_bytes; };
  if (count > most_stops || std::ranges::any_of(options.stop, is_long)) {
    refuse("stop", fmt::format("takes at most {} stops of {} bytes each", most_stops, most_stop_bytes));
  }
  options.ignore_stops = fields.get<bool>("ignore_eos").value_or(false);
  if (options.ignore_stops && count > 0) refuse("ignore_eos", "cannot be combined with stops");
}

std::vector<std::pair<Token, float>> read_bias(const Json& object) {
  std::vector<std::pair<Token, float>> bias;
  for (const auto& [key, value] : object.members()) {
    Token id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) value.reject("the key is not a token id");
    bias.emplace_back(id, value.as<float>());
  }
  return bias;
}

std::shared_ptr<const Constraint> read_response_format(const Json& format) {
  const std::string_view type = format.at("type").as_string();
  if (type == "text") return nullptr;
  if (type == "json_object") {
    const std::optional<Json> schema = format.get("schema");
    return json_schema_constraint(schema ? schema->dump() : R"({"type": "object"})");
  }
  if (type != "json_schema") refuse("response_format", "must have the type text, json_object or json_schema");
  return json_schema_constraint(format.at("json_schema").at("schema").dump());
}

std::shared_ptr<const Constraint> read_constraint(Fields& fields) {
  std::shared_ptr<const Constraint> constraint;
  const auto read = [&](std::string_view name, const auto& compile) {
    const std::optional<Json> value = fields.find(name);
    if (!value) return;
    if (constraint) refuse(name, "cannot be combined with another of response_format, regex, grammar and choices");
    constraint = compile(*value);
  };
  read("response_format", read_response_format);
  read("regex", [](const Json& value) { return regex_constraint(value.as_string()); });
  read("grammar", [](const Json& value) { return grammar_constraint(value.as_string()); });
  read("choices", [](const Json& value) { return choice_constraint(read_strings(value)); });
  return constraint;
}

std::uint64_t read_seed(const std::optional<Json>& seed) {
  if (!seed) return std::random_device()();
  return seed->as_double() < 0 ? static_cast<std::uint64_t>(seed->as_int()) : seed->as_uint();
}

}  // namespace

Fields::Fields(const Request& request)
    : body_(Json::parse(request.body,
                        {.name = "the request", .error = ErrorKind::invalid_argument, .max_depth = most_depth})) {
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

std::optional<std::size_t> Fields::count(std::string_view name, std::size_t least, std::size_t most) {
  const std::optional<std::size_t> value = get<std::size_t>(name);
  if (value && (*value < least || *value > most)) {
    refuse(name, fmt::format("must be from {} to {}, not {}", least, most, *value));
  }
  return value;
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
  return text != nullptr ? model.tokenize_prompt(*text) : std::get<std::vector<Token>>(prompt);
}

DecodeOptions read_decode_options(Fields& fields, std::size_t default_max_tokens) {
  fields.ignore({"user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "prompt_cache_key",
                 "prompt_cache_retention"});
  DecodeOptions options;
  options.max_tokens = fields.get<std::size_t>("max_tokens").value_or(default_max_tokens);
  options.candidates = fields.count("n", 1, most_candidates).value_or(1);
  options.seed = read_seed(fields.find("seed"));
  options.temperature = fields.get<float>("temperature");
  options.top_k = fields.get<int>("top_k");
  options.top_p = fields.get<double>("top_p");
  options.min_p = fields.get<double>("min_p");
  options.repetition_penalty = fields.get<float>("repetition_penalty");
  options.presence_penalty = fields.get<float>("presence_penalty");
  options.frequency_penalty = fields.get<float>("frequency_penalty");
  if (const auto bias = fields.find("logit_bias")) options.logit_bias = read_bias(*bias);
  read_stops(fields, options);
  options.constraint = read_constraint(fields);
  if (options.ignore_stops && options.constraint) refuse("ignore_eos", "cannot be combined with a constraint");
  return options;
}

}  // namespace dunnock::server
