#include "flags.h"

#include <cfloat>
#include <cstdint>
#include <limits>

#include "setters.h"

namespace dunnock::cli {
namespace {

constexpr std::uint64_t most_threads = 1024;

Token read_token(const std::string& text) { return static_cast<Token>(read_count(text, 0, largest_count)); }

Setter stop_text(std::vector<std::string>& stops) {
  return [&stops](const std::string& value) {
    if (value.empty()) throw UsageError("expects text that is not empty");
    stops.push_back(value);
  };
}

Setter stop_ids(std::vector<std::vector<Token>>& stops) {
  return [&stops](const std::string& value) {
    std::vector<Token>& ids = stops.emplace_back();
    for (std::size_t begin = 0; begin <= value.size();) {
      const std::size_t end = std::min(value.find(',', begin), value.size());
      ids.push_back(read_token(value.substr(begin, end - begin)));
      begin = end + 1;
    }
  };
}

Setter bias(std::vector<std::pair<Token, float>>& biases) {
  static constexpr Range number_or_ban{"a number or -inf", [](double x) { return x <= FLT_MAX; }};
  return [&biases](const std::string& value) {
    const std::size_t equals = value.find('=');
    if (equals == std::string::npos) throw UsageError("expects ID=BIAS, not '" + value + "'");
    biases.emplace_back(read_token(value.substr(0, equals)), read_number(value.substr(equals + 1), number_or_ban));
  };
}

}  // namespace

FlagGroup loading_flags(LoadOptions& load) {
  return {"Loading",
          {
              {"--threads", "N", count(load.threads, 1, most_threads), "Default: one for each fast core"},
              {"--context", "N", count(load.context, 1), "The most tokens in a session. Default: the model's"},
              {"--prefill-chunk", "N", count(load.prefill_chunk, 1), "The most prompt tokens to run at once"},
              one_of("--quantize", load.quantize,
                     {{"none", Quantize::none}, {"q8_0", Quantize::q8_0}, {"q4_0", Quantize::q4_0}},
                     "Quantize while loading. Default: weights as stored"),
              one_of("--device", load.device, {{"cpu", Device::cpu}, {"cuda", Device::cuda}}, "Default: cpu"),
          }};
}

FlagGroup generating_flags(GenerationFlags& flags) {
  DecodeOptions& decode = flags.decode;
  return {"Generating",
          {
              {"--max-tokens", "N", count(decode.max_tokens), "Default: until a stop or a full context"},
              {"--seed", "N", count(decode.seed, 0, std::numeric_limits<std::uint64_t>::max()), "Default: random"},
              {"--stop", "TEXT", stop_text(decode.stop), "End before this text. Repeatable"},
              {"--stop-tokens", "ID,...", stop_ids(decode.stop_tokens), "End at this series of ids. Repeatable"},
              {"--ignore-stops", "", turn_on(decode.ignore_stops), "Go on past stops and end tokens"},
              one_of("--speculate", decode.speculate, {{"off", Speculation::off}, {"lookup", Speculation::lookup}},
                     "Guess ahead from earlier text. Changes only the speed"),
              {"--draft", "MODEL", text(flags.draft), "Guess ahead with a smaller model"},
          }};
}

FlagGroup sampling_flags(DecodeOptions& decode) {
  return {"Sampling (defaults are the model's own)",
          {
              {"--temperature", "X", number(decode.temperature, from_zero), "0 is greedy"},
              {"--top-k", "N", count(decode.top_k), "Keep the N likeliest tokens. 0 is off"},
              {"--top-p", "X", number(decode.top_p, above_zero_to_one), "Keep this much probability. 1 is off"},
              {"--min-p", "X", number(decode.min_p, zero_to_one), "Drop what is below X times the best. 0 is off"},
              {"--repetition-penalty", "X", number(decode.repetition_penalty, above_zero), "1 is off"},
              {"--presence-penalty", "X", number(decode.presence_penalty, any_number), "0 is off"},
              {"--frequency-penalty", "X", number(decode.frequency_penalty, any_number), "0 is off"},
              {"--no-repeat-ngram", "N", count(decode.no_repeat_ngram), "Never repeat N tokens in a row. 0 is off"},
              {"--logit-bias", "ID=X", bias(decode.logit_bias), "Add X to a logit; -inf bans. Repeatable"},
          }};
}

FlagGroup constraining_flags(GenerationFlags& flags) {
  return {"Constraining (one kind at a time)",
          {
              {"--json-schema", "FILE", text(flags.json_schema_file), "Answer in JSON that fits the schema"},
              {"--regex", "PATTERN", text(flags.regex), "Answer with a match of the pattern"},
              {"--grammar", "FILE", text(flags.grammar_file), "Answer in the language of a GBNF grammar"},
              {"--choice", "TEXT", texts(flags.choices), "Answer with one of these. Repeatable"},
          }};
}

FlagGroup template_flags(TemplateFlags& flags) {
  return {"Chat template",
          {
              {"--system", "TEXT", text(flags.system), "The system message"},
              {"--template", "FILE", text(flags.template_file), "A Jinja template, in place of the model's"},
              {"--tools", "FILE", text(flags.tools_file), "Tools to declare, as OpenAI's JSON array"},
              {"--tool-choice", "NAME", text(flags.tool_choice), "auto (default), none, required, or the tool to call"},
              one_of("--thinking", flags.thinking, {{"on", true}, {"off", false}}, "For models that can think first"),
              {"--thinking-budget", "N", count(flags.thinking_budget), "The most tokens of thinking"},
          }};
}

}  // namespace dunnock::cli
