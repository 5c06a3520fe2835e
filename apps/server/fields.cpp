#include "fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

using base::Json;

constexpr std::size_t most_depth = 64;
constexpr std::size_t most_unknown_named = 32;
constexpr std::size_t most_stops = 4096;
constexpr std::size_t most_stop_bytes = 256 << 10;  ///< Of all together.

Json parse_body(const HttpRequest& request) {
  try {
    Json body = Json::parse(request.body, {.name = "the request",
                                           .error = ErrorKind::invalid_argument,
                                           .max_depth = most_depth,
                                           .lone_surrogates = true});
    if (!body.is_object()) body.reject("expected a JSON object");
    return body;
  } catch (const Error& error) {
    throw HttpError(400, error.what(), "invalid_json");
  }
}

OptionReader reader_with_defaults(const HttpRequest& request) {
  DecodeOptions defaults = *request.defaults;
  defaults.logprobs = false;
  return OptionReader(std::move(defaults));
}

/// In seconds. Nothing if it is not as Go writes one.
std::optional<double> parse_duration(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  constexpr std::array units = {Unit{"ms", 0.001}, Unit{"s", 1}, Unit{"m", 60}, Unit{"h", 3600}, Unit{"", 1}};
  const double sign = text.starts_with('-') ? -1 : 1;
  text.remove_prefix(sign < 0 ? 1 : 0);
  double seconds = 0;
  do {
    const std::string digits(text.substr(0, text.find_first_not_of("0123456789.")));
    text.remove_prefix(digits.size());
    const std::string_view unit = text.substr(0, text.find_first_of("0123456789."));
    text.remove_prefix(unit.size());
    char* end = nullptr;
    const double number = std::strtod(digits.c_str(), &end);
    const auto found = std::ranges::find(units, unit, &Unit::first);
    if (digits.empty() || *end != '\0' || found == units.end()) return std::nullopt;
    seconds += number * found->second;
  } while (!text.empty());
  return sign * seconds;
}

/// Under the table's names, vLLM's and llama.cpp's.
void read_constraints(Fields& fields) {
  for (const char* name : {"json_schema", "regex", "grammar", "choices", "json_language", "max_whitespace"})
    fields.read_option(name, name);
  Fields& structured = fields.nested("structured_outputs");
  const auto read = [&](std::string_view guided, std::string_view option) {
    fields.read_option(guided, option);
    structured.read_option(guided.substr(guided.find('_') + 1), option);
  };
  read("guided_json", "json_schema");
  read("guided_regex", "regex");
  read("guided_grammar", "grammar");
  read("guided_choice", "choices");
}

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

}  // namespace

Fields::Fields(const HttpRequest& request)
    : Fields(parse_body(request), "", std::make_shared<Shared>(Shared{reader_with_defaults(request)})) {
  ignore({"model"});
}

Fields::Fields(Json object, std::string prefix, std::shared_ptr<Shared> shared)
    : body_(std::move(object)), prefix_(std::move(prefix)), shared_(std::move(shared)) {}

Fields& Fields::nested(std::string_view name) {
  const std::optional<Json> object = find(name);
  if (object && !object->is_object()) refuse(label(name), "must be an object");
  nested_.push_back(
      std::unique_ptr<Fields>(new Fields(object ? *object : Json::parse("{}"), label(name) + '.', shared_)));
  return *nested_.back();
}

std::string Fields::model() { return get<std::string>("model").value_or(""); }

std::optional<Json> Fields::find(std::string_view name) {
  known_.push_back(name);
  return body_.get(name);
}

Json Fields::require(std::string_view name) {
  std::optional<Json> value = find(name);
  if (!value) refuse(label(name), "is required");
  return std::move(*value);
}

bool Fields::is_null(std::string_view name) const { return body_.contains(name) && !body_.get(name); }

std::optional<std::size_t> Fields::count(std::string_view name, std::size_t least, std::size_t most) {
  const std::optional<std::size_t> value = get<std::size_t>(name);
  if (value && (*value < least || *value > most)) {
    refuse(label(name), fmt::format("must be from {} to {}, not {}", least, most, *value));
  }
  return value;
}

void Fields::read_option(std::string_view name, std::string_view option) {
  read(name, [&](const Json& value) { set_option(name, option, openai::table_value(option, value.dump())); });
}

void Fields::set_option(std::string_view name, std::string_view option, std::string_view json) {
  shared_->options.rename(option, label(name));
  shared_->options.set(option, json);
}

void Fields::read_effort(std::string_view name) {
  const std::optional<std::string> word = get<std::string>(name);
  if (!word) return;
  const bool thinks = openai::is_effort(*word);
  if (!thinks && word != "none") refuse(label(name), "must be none, minimal, low, medium, high, xhigh or max");
  set_option(name, "thinking", thinks ? "true" : "false");
  shared_->effort = thinks ? *word : "";
}

CacheLabels Fields::cache_labels() {
  CacheLabels labels;
  for (const char* name : {"user", "safety_identifier", "prompt_cache_key", "cache_salt"}) {
    if (auto label = get<std::string>(name)) labels[name] = std::move(*label);
  }
  return labels;
}

Request Fields::request() {
  Request request = {.chat = shared_->options.chat_options(),
                     .decode = shared_->options.decode_options(),
                     .stream = get<bool>("stream").value_or(false),
                     .cache_labels = cache_labels(),
                     .use_cache = get<bool>("cache_prompt").value_or(true),
                     .effort = shared_->effort};
  check_stops(request.decode);
  // An answer reports its seed, and JavaScript could not send all 64 bits back.
  if (!request.decode.seed) request.decode.seed = std::random_device()();
  return request;
}

void Fields::ignore(std::initializer_list<std::string_view> names) { known_.insert(known_.end(), names); }

void Fields::allow_only(std::string_view name, std::string_view value) {
  const std::optional<Json> given = find(name);
  if (given && *given != Json::parse(value)) refuse(label(name), fmt::format("is supported only as {}", value));
}

void Fields::list_unknown(std::vector<std::string>& labels) const {
  for (const auto& [name, value] : body_.members()) {
    if (!value.is_null() && std::ranges::find(known_, name) == known_.end()) labels.push_back(label(name));
  }
  for (const auto& inner : nested_) inner->list_unknown(labels);
}

void Fields::finish() const {
  std::vector<std::string> unknown;
  list_unknown(unknown);
  if (unknown.empty()) return;
  std::string names;
  for (std::size_t i = 0; i < std::min(unknown.size(), most_unknown_named); ++i) {
    names += fmt::format("{}'{}'", i > 0 ? ", " : "", base::printable(unknown[i]));
  }
  if (unknown.size() > most_unknown_named) names += fmt::format(" and {} more", unknown.size() - most_unknown_named);
  const std::string subject = unknown.size() == 1 ? "field " + names + " is" : "fields " + names + " are";
  throw HttpError(400, "the " + subject + " not supported", "unknown_parameter", base::printable(unknown.front()));
}

void refuse(std::string_view field, const std::string& problem) {
  const std::string name = base::printable(field);
  throw HttpError(400, fmt::format("the field '{}' {}", name, problem), {}, name);
}

void read_sampling(Fields& fields) {
  fields.read_option("repeat_penalty", "repetition_penalty");
  for (const OptionInfo& option : option_table()) {
    if (option.group == OptionGroup::sampling) fields.read_option(option.name, option.name);
  }
}

void read_think(Fields& fields, std::string_view name) {
  fields.read(name, [&](const Json& value) {
    value.is_string() ? fields.read_effort(name) : fields.read_option(name, "thinking");
  });
}

KeepAlive read_keep_alive(Fields& fields) {
  KeepAlive time;
  fields.read("keep_alive", [&](const Json& value) {
    const std::optional<double> seconds = value.is_string() ? parse_duration(value.as_string()) : value.as_double();
    if (!seconds) refuse("keep_alive", R"(must be seconds, or a duration such as "5m")");
    if (*seconds >= 0) time.emplace(*seconds);
  });
  return time;
}

void read_common_options(Fields& fields) {
  fields.ignore({"metadata", "store", "service_tier", "prediction", "prompt_cache_retention", "prompt_cache_options"});
  fields.count("n", 1, openai::most_candidates);
  for (const char* name : {"n", "seed"}) fields.read_option(name, name);
  for (const char* name : {"n_predict", "max_tokens"}) fields.read_option(name, "max_tokens");
  read_constraints(fields);
  read_sampling(fields);
  read_stops(fields);
  fields.read("response_format", [&](const Json& format) {
    const std::optional<std::string> schema = openai::schema_of_response_format(format.dump());
    if (schema) fields.set_option("response_format", "json_schema", *schema);
  });
}

void read_reply_start(Fields& fields, Request& request) {
  fields.read("reply_start", [&](const Json& list) { request.reply_start = read_ids(list); });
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
