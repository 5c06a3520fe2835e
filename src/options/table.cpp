#include "options/table.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/ascii.h"
#include "sampling/filter_table.h"

namespace dunnock::options {
namespace {

using base::Json;
using Group = OptionGroup;
using Type = OptionType;

constexpr std::string_view any_count = "a whole number from 0 up";
constexpr std::string_view true_or_false = "true or false";

void require(bool fits, const Json& value) {
  if (!fits) value.reject("out of range");
}

template <class T>
T read_number(const Json& value, const sampling::Range& range) {
  require(range.contains(value.as_double()), value);
  return value.as<T>();
}

void read_candidates(Values& values, const Json& value) {
  values.decode.candidates = read_number<std::size_t>(value, sampling::candidates_range);
}

/// -1 asks for a random seed. Other negative seeds stand for their 64 bits, as many clients have only signed integers.
void read_seed(Values& values, const Json& value) {
  values.decode.seed = value.as_double() < 0 ? static_cast<std::uint64_t>(value.as_int()) : value.as_uint();
  if (value.as_double() == -1) values.decode.seed.reset();
}

void read_speculate(Values& values, const Json& value) {
  values.decode.speculate = value.as_string() == "off" ? Speculation::off : Speculation::lookup;
}

/// One string, or a list of them.
void add_strings(std::vector<std::string>& strings, const Json& value) {
  if (value.is_array()) {
    for (const Json& item : value.items()) strings.push_back(item.as<std::string>());
  } else {
    strings.push_back(value.as<std::string>());
  }
}

void read_stops(Values& values, const Json& value) {
  std::vector<std::string> stops;
  add_strings(stops, value);
  require(std::ranges::count(stops, "") == 0, value);
  values.decode.stop.insert(values.decode.stop.end(), stops.begin(), stops.end());
}

void read_stop_tokens(Values& values, const Json& value) {
  for (const Json& sequence : value.items()) {
    std::vector<Token> ids;
    for (const Json& id : sequence.items()) ids.push_back(id.as<Token>());
    require(!ids.empty() && std::ranges::min(ids) >= 0, sequence);
    values.decode.stop_tokens.push_back(std::move(ids));
  }
}

void add_bias(Values& values, Token id, const Json& value) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  double bias = value.as_double();
  require(id >= 0 && bias < infinity, value);
  // Strict JSON has no infinity, so clients ban or force a token with a huge number.
  if (bias != -infinity) bias = std::clamp(bias, -sampling::largest_adjustment, sampling::largest_adjustment);
  values.decode.logit_bias.emplace_back(id, static_cast<float>(bias));
}

/// `{"ID": BIAS}` or `[[ID, BIAS]]`.
void read_logit_bias(Values& values, const Json& value) {
  if (value.is_array()) {
    for (const Json& pair : value.items()) {
      require(pair.is_array() && pair.size() == 2, pair);
      add_bias(values, pair.at(0).as<Token>(), pair.at(1));
    }
    return;
  }
  for (const auto& [key, bias] : value.members()) {
    const std::optional<Token> id = base::parse_integer<Token>(key);
    require(id.has_value(), bias);
    add_bias(values, *id, bias);
  }
}

std::string document_text(const Json& value) { return value.is_string() ? value.as<std::string>() : value.dump(); }

void read_json_schema(Values& values, const Json& value) { values.json_schema = document_text(value); }

void read_json_language(Values& values, const Json& value) { values.schema_options.tidy = value.as_string() == "tidy"; }

void read_max_whitespace(Values& values, const Json& value) { values.schema_options.max_whitespace = value.as<int>(); }

void read_choices(Values& values, const Json& value) { add_strings(values.choices, value); }

void read_tools(Values& values, const Json& value) { values.chat.tools = tools_from_json(document_text(value)); }

void keep_tool_choice(Values& values, const Json& value) { values.tool_choice = value; }

void read_variables(Values& values, const Json& value) {
  const Json variables = value.is_string() ? Json::parse(value.as_string()) : value;
  if (const auto thinking = variables.get("enable_thinking")) {
    values.chat.thinking = values.chat.thinking.value_or(thinking->as_bool());
  }
  values.chat.variables = variables.dump();
}

template <class T>
void assign(T& member, const Json& value) {
  member = value.as<T>();
}

template <class T>
void assign(std::optional<T>& member, const Json& value) {
  member = value.as<T>();
}

/// Reads a member that takes any value of its type.
template <class T>
Read into(T DecodeOptions::* member) {
  return [member](Values& values, const Json& value) { assign(values.decode.*member, value); };
}

template <class T>
Read into(T ChatOptions::* member) {
  return [member](Values& values, const Json& value) { assign(values.chat.*member, value); };
}

template <class T>
Read into(T Values::* member) {
  return [member](Values& values, const Json& value) { assign(values.*member, value); };
}

Table make_table() {
  Table table;
  Group group = Group::results;
  const auto add = [&](std::string_view name, Type type, Read read, std::string_view range, std::string_view help,
                       std::vector<std::string_view> words = {}) {
    table.options.push_back({name, group, type, range, help, std::move(words)});
    table.readers.push_back(std::move(read));
  };

  add("n", Type::integer, read_candidates, sampling::candidates_range.description, "How many answers to generate");
  add("logprobs", Type::boolean, into(&DecodeOptions::logprobs), true_or_false, "Report each token's log-probability");
  add("top_logprobs", Type::integer, into(&DecodeOptions::top_logprobs), any_count,
      "List this many of the likeliest tokens at each place");

  group = Group::generating;
  add("max_tokens", Type::integer, into(&DecodeOptions::max_tokens), any_count,
      "Default: until a stop or a full context");
  add("seed", Type::integer, read_seed, "a whole number of 64 bits", "Random by default, and at -1");
  add("stop", Type::list, read_stops, "one or more strings that are not empty", "End before this text");
  add("stop_tokens", Type::list, read_stop_tokens, "one or more lists of token ids", "End at this series of ids");
  add("ignore_stops", Type::boolean, into(&DecodeOptions::ignore_stops), true_or_false,
      "Go on past stops and end tokens");
  add("token_healing", Type::boolean, into(&DecodeOptions::token_healing), true_or_false,
      "Go on well from a prompt that ends inside a word");
  add("speculate", Type::string, read_speculate, "off or lookup",
      "Guess ahead from earlier text. Changes only the speed", {"off", "lookup"});

  group = Group::sampling;
  sampling::for_each_filter([&]<class T>(const sampling::Filter<T>& filter) {
    const Read read = [filter](Values& values, const Json& value) {
      values.decode.*filter.asked = read_number<T>(value, filter.range);
    };
    add(filter.name, std::is_integral_v<T> ? Type::integer : Type::number, read, filter.range.description, filter.help);
  });
  add("logit_bias", Type::list, read_logit_bias, "token ids, each with a number or -infinity",
      "Add to a token's logit; -inf bans it");

  group = Group::constraint;
  add("json_schema", Type::document, read_json_schema, "", "Answer in JSON that fits the schema");
  add("json_language", Type::string, read_json_language, "tidy or full",
      "full also allows unnamed keys and very long numbers", {"tidy", "full"});
  add("max_whitespace", Type::integer, read_max_whitespace, any_count,
      "The most spaces between JSON's tokens. Default: 40");
  add("regex", Type::string, into(&Values::regex), "a string", "Answer with a match of the pattern");
  add("grammar", Type::string, into(&Values::grammar), "a string", "Answer in the language of a GBNF grammar");
  add("choices", Type::list, read_choices, "one or more strings", "Answer with one of these");

  group = Group::chat;
  add("tools", Type::document, read_tools, "", "Tools to declare, as OpenAI's JSON array");
  add("tool_choice", Type::string, keep_tool_choice, "", "auto (default), none, required, or the tool to call");
  add("parallel_calls", Type::boolean, into(&ChatOptions::parallel_calls), true_or_false,
      "Allow several tool calls in one reply (default)");
  add("continue_final_message", Type::boolean, into(&ChatOptions::continue_final_message), true_or_false,
      "Go on with the assistant's last message (default)");
  add("thinking", Type::boolean, into(&ChatOptions::thinking), true_or_false, "For models that can think first");
  add("thinking_budget", Type::integer, into(&ChatOptions::thinking_budget), any_count, "The most tokens of thinking");
  add("variables", Type::document, read_variables, "a JSON object, in which enable_thinking is true or false",
      "More variables for the template");
  return table;
}

}  // namespace

const Table& table() {
  static const Table made = make_table();
  return made;
}

}  // namespace dunnock::options
