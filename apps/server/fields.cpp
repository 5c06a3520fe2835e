#include "fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>
#include <random>

#include "base/utf8.h"
#include "dunnock/constraints.h"
#include "inputs.h"

namespace dunnock::server {
namespace {

using base::Json;

constexpr std::size_t most_depth = 64;
constexpr std::size_t most_candidates = 128;
constexpr std::size_t most_stops = 4096;
constexpr std::size_t most_stop_bytes = 256 << 10;  ///< Of all together.
constexpr double largest_adjustment = 1e9;          ///< Far past OpenAI's ranges, and short of making a logit overflow.
constexpr std::string_view any_object = R"({"type": "object"})";

std::vector<std::string> read_strings(const Json& value) {
  if (!value.is_array()) return {value.as<std::string>()};
  std::vector<std::string> strings;
  for (const Json& item : value.items()) strings.push_back(item.as<std::string>());
  return strings;
}

void read_stops(Fields& fields, DecodeOptions& options) {
  fields.read("stop", [&](const Json& stop) { options.stop = read_strings(stop); });
  std::vector<Token> ids;
  fields.read("stop_token_ids", [&](const Json& list) { ids = read_ids(list); });
  const std::size_t count = options.stop.size() + ids.size();
  std::size_t bytes = 0;
  for (const std::string& stop : options.stop) bytes += stop.size();
  if (count > most_stops || bytes > most_stop_bytes) {
    refuse("stop", fmt::format("takes at most {} stops, of {} bytes together", most_stops, most_stop_bytes));
  }
  for (const Token id : ids) options.stop_tokens.push_back({id});
  options.ignore_stops = fields.get<bool>("ignore_eos").value_or(false);
  if (options.ignore_stops && count > 0) refuse("ignore_eos", "cannot be combined with stops");
}

std::vector<std::pair<Token, float>> read_bias(const Json& object) {
  std::vector<std::pair<Token, float>> bias;
  for (const auto& [key, value] : object.members()) {
    Token id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) value.reject("the key is not a token id");
    bias.emplace_back(id, static_cast<float>(std::clamp(value.as_double(), -largest_adjustment, largest_adjustment)));
  }
  return bias;
}

std::shared_ptr<const Constraint> read_response_format(const Json& format) {
  const std::string_view type = format.at("type").as_string();
  if (type == "text") return nullptr;
  if (type != "json_object" && type != "json_schema") {
    refuse("response_format", "must have the type text, json_object or json_schema");
  }
  const std::optional<Json> schema = (type == "json_schema" ? format.at("json_schema") : format).get("schema");
  return json_schema_constraint(schema ? schema->dump() : std::string(any_object));
}

std::shared_ptr<const Constraint> read_constraint(Fields& fields) {
  std::shared_ptr<const Constraint> constraint;
  const auto read = [&](std::string_view name, const auto& compile) {
    fields.read(name, [&](const Json& value) {
      if (constraint) refuse(name, "cannot be combined with another of response_format, regex, grammar and choices");
      constraint = compile(value);
    });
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

void read_sampling(Fields& fields, DecodeOptions& options) {
  options.seed = reading("seed", [&] { return read_seed(fields.find("seed")); });
  options.temperature = fields.number("temperature", 0, largest_adjustment);
  options.top_k = fields.get<int>("top_k");
  options.top_p = fields.number("top_p", 0, 1);
  // OpenAI allows 0, which leaves only the likeliest token.
  if (options.top_p == 0) options.top_p = std::numeric_limits<double>::min();
  options.min_p = fields.number("min_p", 0, 1);
  options.repetition_penalty = fields.number("repetition_penalty", 1 / largest_adjustment, largest_adjustment);
  options.presence_penalty = fields.number("presence_penalty", -largest_adjustment, largest_adjustment);
  options.frequency_penalty = fields.number("frequency_penalty", -largest_adjustment, largest_adjustment);
  fields.read("logit_bias", [&](const Json& bias) { options.logit_bias = read_bias(bias); });
}

}  // namespace

HttpError http_error(const Error& error, std::string_view field) {
  switch (error.kind()) {
    case ErrorKind::invalid_argument:
      return {400, error.what(), {}, std::string(field)};
    case ErrorKind::unsupported:
      return {400, error.what(), "unsupported_value", std::string(field)};
    case ErrorKind::context_overflow:
      return {400, error.what(), "context_length_exceeded", std::string(field)};
    case ErrorKind::out_of_memory:
      return {503, error.what(), "out_of_memory"};
    default:
      return {500, error.what()};
  }
}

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

bool Fields::is_null(std::string_view name) const { return body_.contains(name) && !body_.get(name); }

std::optional<double> Fields::number(std::string_view name, double least, double most) {
  const std::optional<double> value = get<double>(name);
  if (value && (*value < least || *value > most)) {
    refuse(name, fmt::format("must be from {:g} to {:g}, not {}", least, most, *value));
  }
  return value;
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

DecodeOptions read_decode_options(Fields& fields, std::size_t default_max_tokens) {
  fields.ignore({"user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "prompt_cache_key",
                 "prompt_cache_retention", "prompt_cache_options"});
  DecodeOptions options;
  options.max_tokens = fields.get<std::size_t>("max_tokens").value_or(default_max_tokens);
  options.candidates = fields.count("n", 1, most_candidates).value_or(1);
  read_sampling(fields, options);
  read_stops(fields, options);
  options.constraint = read_constraint(fields);
  if (options.ignore_stops && options.constraint) refuse("ignore_eos", "cannot be combined with a constraint");
  return options;
}

}  // namespace dunnock::server
