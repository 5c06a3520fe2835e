#include "options.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "boundary.h"

namespace dunnock::c {
namespace {

using base::Json;

Json parse_object(const char* json) {
  const bool is_absent = json == nullptr || *json == '\0';
  Json options = Json::parse(is_absent ? "{}" : json,
                             {.name = "the options", .error = ErrorKind::invalid_argument, .non_finite = true});
  if (!options.is_object()) options.reject("expected an object");
  return options;
}

void check_names(const Json& object, std::initializer_list<std::string_view> names) {
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::count(names, key) > 0) continue;
    std::string known;
    for (const std::string_view name : names) known.append(known.empty() ? "" : ", ").append(name);
    fail(ErrorKind::invalid_argument, "{} is not an option here: there is {}", base::printable(key), known);
  }
}

Json parse_options(const char* json, std::initializer_list<std::string_view> names) {
  Json options = parse_object(json);
  check_names(options, names);
  return options;
}

template <class T>
std::optional<T> optional_value(const Json& options, std::string_view name) {
  const std::optional<Json> value = options.get(name);
  return value ? std::optional(value->as<T>()) : std::nullopt;
}

template <class T, std::size_t Count>
T word_value(const Json& options, std::string_view name, const OptionWord<T> (&words)[Count], T fallback) {
  const std::optional<std::string_view> given = optional_value<std::string_view>(options, name);
  if (!given) return fallback;
  std::string known;
  for (const auto& [word, value] : words) {
    if (word == *given) return value;
    known.append(known.empty() ? "" : ", ").append(word);
  }
  fail(ErrorKind::invalid_argument, "{} must be one of {}, not {}", name, known, base::printable(*given));
}

Lora read_lora(const Json& value) {
  if (value.is_string()) return {.source = value.as<std::string>()};
  check_names(value, {"source", "scale"});
  return {.source = value.at("source").as<std::string>(), .scale = value.get("scale", 1.0F)};
}

/// One adapter or a list of them.
std::vector<Lora> read_adapters(const Json& options) {
  const std::optional<Json> value = options.get("lora");
  if (!value) return {};
  if (!value->is_array()) return {read_lora(*value)};
  std::vector<Lora> adapters;
  for (const Json& item : value->items()) adapters.push_back(read_lora(item));
  return adapters;
}

}  // namespace

LoadOptions load_options(const char* json) {
  const Json options = parse_options(json, {"threads", "context", "prefill_chunk", "quantize", "device", "kv_budget",
                                            "tokenizer", "lora", "mmproj", "kv_type", "importance"});
  return {.threads = options.get<std::size_t>("threads", 0),
          .context = options.get<std::size_t>("context", 0),
          .prefill_chunk = options.get<std::size_t>("prefill_chunk", 0),
          .quantize = word_value(options, "quantize", quantize_words, Quantize::none),
          .device = word_value(options, "device", device_words, Device::cpu),
          .kv_budget = options.get<std::size_t>("kv_budget", 0),
          .tokenizer = options.get("tokenizer", true),
          .lora = read_adapters(options),
          .mmproj = to_path(options.get("mmproj", "")),
          .kv_type = word_value(options, "kv_type", kv_type_words, KvType::f16),
          .importance = std::string(options.get("importance", ""))};
}

std::vector<Lora> lora_options(const char* json) { return read_adapters(parse_options(json, {"lora"})); }

SessionOptions session_options(const char* json) {
  return {.context = parse_options(json, {"context"}).get<std::size_t>("context", 0)};
}

bool control_tokens_option(const char* json) {
  return parse_options(json, {"control_tokens"}).get("control_tokens", true);
}

ScoreOptions score_options(const char* json) {
  const Json options = parse_options(json, {"temperature", "control_tokens"});
  return {.temperature = options.get("temperature", 1.0F), .control_tokens = options.get("control_tokens", true)};
}

EmbedOptions embed_options(const char* json) {
  const Json options =
      parse_options(json, {"prompt_name", "prompt", "dimensions", "normalize", "truncate", "control_tokens"});
  return {.prompt_name = options.get<std::string>("prompt_name", ""),
          .prompt = optional_value<std::string>(options, "prompt"),
          .dimensions = options.get<std::size_t>("dimensions", 0),
          .normalize = optional_value<bool>(options, "normalize"),
          .truncate = options.get("truncate", false),
          .control_tokens = options.get("control_tokens", true)};
}

RerankOptions rerank_options(const char* json) {
  const Json options = parse_options(json, {"instruction", "truncate"});
  return {.instruction = optional_value<std::string>(options, "instruction"),
          .truncate = options.get("truncate", false)};
}

TableOptions::TableOptions(const char* json, Call call) {
  const Json options = parse_object(json);
  for (const auto& [name, value] : options.members()) {
    const bool is_template = name == "chat_template";
    if (!is_template) reader_.set(name, value.dump());
    if (value.is_null()) continue;
    const bool is_for_chat = is_template || find_option(name)->group == OptionGroup::chat;
    if (call == Call::decode && is_for_chat) fail(ErrorKind::invalid_argument, "{} is an option only of a chat", name);
    if (call == Call::decide && !is_for_chat) {
      fail(ErrorKind::invalid_argument, "{} is not an option of a decision, which generates nothing", name);
    }
  }
  conversation_ = {reader_.chat_options(), optional_value<std::string>(options, "chat_template")};
}

}  // namespace dunnock::c

using namespace dunnock::c;

dunnock_error* dunnock_option_table(char** json) {
  return guarded([&] {
    // In the order of OptionGroup and OptionType.
    constexpr std::array groups = {"results", "generating", "sampling", "constraint", "chat"};
    constexpr std::array types = {"boolean", "integer", "number", "string", "list", "document"};
    auto& out = output(json, "json");
    dunnock::base::JsonWriter table;
    table.begin_array();
    for (const dunnock::OptionInfo& option : dunnock::option_table()) {
      table.begin_object().field("name", option.name);
      table.field("group", groups.at(static_cast<std::size_t>(option.group)));
      table.field("type", types.at(static_cast<std::size_t>(option.type)));
      table.field("range", option.range).field("help", option.help).end_object();
    }
    out = text_out(table.end_array().text());
  });
}
