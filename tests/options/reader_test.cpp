#include <gtest/gtest.h>

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/option_table.h"
#include "support/errors.h"

namespace dunnock {
namespace {

using Given = std::initializer_list<std::pair<const char*, const char*>>;

constexpr const char* two_tools = R"([{"name": "clock"}, {"type": "function", "function": {"name": "lamp"}}])";

OptionReader reader_of(Given given) {
  OptionReader reader;
  for (const auto& [name, json] : given) reader.set(name, json);
  return reader;
}

DecodeOptions decode_of(Given given) { return reader_of(given).decode_options(); }

ChatOptions choosing(const char* choice) {
  return reader_of({{"tool_choice", choice}, {"tools", two_tools}}).chat_options();
}

TEST(OptionReader, EachNameReachesItsMember) {
  const DecodeOptions decode = decode_of({{"n", "3"},
                                          {"logprobs", "false"},
                                          {"top_logprobs", "4"},
                                          {"max_tokens", "5.0"},
                                          {"seed", "18446744073709551615"},
                                          {"ignore_stops", "true"},
                                          {"speculate", R"("off")"},
                                          {"temperature", "0.3"},
                                          {"top_k", "6"},
                                          {"top_p", "0.4"},
                                          {"min_p", "0.1"},
                                          {"repetition_penalty", "1.5"},
                                          {"presence_penalty", "-2"},
                                          {"frequency_penalty", "0.25"},
                                          {"no_repeat_ngram", "7"}});
  EXPECT_EQ(decode.candidates, 3U);
  EXPECT_FALSE(decode.logprobs);
  EXPECT_EQ(decode.top_logprobs, 4U);
  EXPECT_EQ(decode.max_tokens, 5U);
  EXPECT_EQ(decode.seed, std::numeric_limits<std::uint64_t>::max());
  EXPECT_TRUE(decode.ignore_stops);
  EXPECT_EQ(decode.speculate, Speculation::off);
  EXPECT_EQ(sampling_to_json(resolve_sampling({}, decode)),
            R"({"temperature":0.3,"top_k":6,"top_p":0.4,"min_p":0.1,"repetition_penalty":1.5,"presence_penalty":-2,)"
            R"("frequency_penalty":0.25,"no_repeat_ngram":7})");
}

TEST(OptionReader, ListsAddUpAndNullKeepsTheDefault) {
  OptionReader reader({.max_tokens = 16});
  for (const auto& [name, json] : Given{{"max_tokens", "null"},
                                        {"stop", R"("a")"},
                                        {"stop", R"(["b", "c"])"},
                                        {"stop_tokens", "[[1, 2], [3]]"},
                                        {"logit_bias", R"({"4": -Infinity})"},
                                        {"logit_bias", "[[5, 1e300]]"}}) {
    reader.set(name, json);
  }
  const DecodeOptions decode = reader.decode_options();
  EXPECT_EQ(decode.max_tokens, 16U);
  EXPECT_EQ(decode.stop, (std::vector<std::string>{"a", "b", "c"}));
  EXPECT_EQ(decode.stop_tokens, (std::vector<std::vector<Token>>{{1, 2}, {3}}));
  const std::vector<std::pair<Token, float>> bias = {{4, -std::numeric_limits<float>::infinity()}, {5, 1e9F}};
  EXPECT_EQ(decode.logit_bias, bias);
  EXPECT_TRUE(reader.has(OptionGroup::sampling));
  EXPECT_FALSE(reader.has("max_tokens"));
}

TEST(OptionReader, OnlyMinusOneIsARandomSeed) {
  EXPECT_EQ(decode_of({{"seed", "7"}, {"seed", "-1"}}).seed, std::nullopt);
  EXPECT_EQ(decode_of({{"seed", "-2"}}).seed, std::numeric_limits<std::uint64_t>::max() - 1);
}

TEST(OptionReader, AValueOutOfRangeIsNamedWithItsRange) {
  for (const auto& [name, json] : Given{{"n", "0"},
                                        {"max_tokens", "-1"},
                                        {"seed", "0.5"},
                                        {"stop", R"([""])"},
                                        {"stop", "[7]"},
                                        {"stop_tokens", "[5]"},
                                        {"stop_tokens", "[[]]"},
                                        {"speculate", R"("on")"},
                                        {"top_k", "-1"},
                                        {"top_k", "1.5"},
                                        {"top_p", "0"},
                                        {"temperature", "NaN"},
                                        {"min_p", R"("x")"},
                                        {"logit_bias", "[[1]]"},
                                        {"variables", "[]"},
                                        {"repetition_penalty", "0"},
                                        {"thinking", "1"},
                                        {"logit_bias", R"({"a": 1})"},
                                        {"logit_bias", R"({"1": Infinity})"}}) {
    const std::string message =
        std::string(name) + " must be " + std::string(find_option(name)->range) + ", not " + json;
    const Given one = {{name, json}};
    EXPECT_ERROR(reader_of(one), invalid_argument, message);
  }
  EXPECT_ERROR(OptionReader().set("mirostat", "2"), invalid_argument, "mirostat is not an option");
}

TEST(OptionReader, ErrorsUseTheCallersNames) {
  OptionReader reader = reader_of({{"regex", R"("(")"}});
  reader.rename("regex", "--regex");
  try {
    reader.decode_options();
    FAIL();
  } catch (const OptionError& error) {
    EXPECT_EQ(error.label(), "--regex");
  }
  reader.set("choices", R"("a")");
  EXPECT_ERROR(reader.check(), invalid_argument, "choices cannot be combined with --regex");
}

TEST(OptionReader, RefusesWhatWouldHaveNoEffect) {
  EXPECT_ERROR(decode_of({{"json_language", R"("full")"}}), invalid_argument, "json_language needs json_schema");
  EXPECT_ERROR(decode_of({{"ignore_stops", "true"}, {"regex", R"("a")"}}), invalid_argument, "cannot be combined");
  OptionReader own({.constraint = decode_of({{"json_schema", "{}"}}).constraint});
  own.set("grammar", R"("root ::= [a]")");
  EXPECT_ERROR(own.check(), invalid_argument, "grammar cannot be combined with constraint");
}

TEST(OptionReader, ReadsEveryShapeOfToolChoice) {
  EXPECT_EQ(choosing(R"("auto")").tool_choice, ToolChoice::automatic);
  EXPECT_EQ(choosing(R"("none")").tool_choice, ToolChoice::none);
  EXPECT_EQ(choosing(R"("required")").tool_choice, ToolChoice::required);
  for (const char* choice :
       {R"("lamp")", R"({"name": "lamp"})", R"({"type": "function", "function": {"name": "lamp"}})"}) {
    EXPECT_EQ(choosing(choice).required_tool, "lamp");
  }
  const ChatOptions allowed =
      choosing(R"({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [{"name": "lamp"}]}})");
  ASSERT_EQ(allowed.tools.size(), 1U);
  EXPECT_EQ(allowed.tools[0].name, "lamp");
  EXPECT_EQ(allowed.tool_choice, ToolChoice::required);

  EXPECT_ERROR(choosing(R"("any")"), invalid_argument, "tool_choice must be auto, none, required");
  EXPECT_ERROR(choosing(R"({"type": "none", "name": "lamp"})"), invalid_argument, "tool_choice must be");
  EXPECT_ERROR(choosing(R"({"name": "oven"})"), invalid_argument, "'oven', which is not declared");
  EXPECT_ERROR(reader_of({{"tool_choice", R"("required")"}}).check(), invalid_argument, "no tool is declared");
}

TEST(OptionReader, ThinkingMayComeFromTheTemplatesVariables) {
  const char* off = R"({"enable_thinking": false})";
  EXPECT_EQ(reader_of({{"variables", off}}).chat_options().thinking, false);
  EXPECT_EQ(reader_of({{"thinking", "true"}, {"variables", off}}).chat_options().thinking, true);
}

TEST(Validate, ChecksDecodeOptionsAgainstTheSameRanges) {
  validate(DecodeOptions{});
  EXPECT_ERROR(validate(DecodeOptions{.candidates = 1025}), invalid_argument, "from 1 to 1024");
  EXPECT_ERROR(validate(DecodeOptions{.min_p = 2}), invalid_argument, "min_p must be a number from 0 to 1, not 2");
}

TEST(ResolveSampling, HasDefaultsOnlyWhereNobodyFilters) {
  const auto used = [](const GenerationDefaults& model, const DecodeOptions& options) {
    const SamplingOptions sampling = resolve_sampling(model, options);
    return std::pair(sampling.temperature, sampling.min_p);
  };
  EXPECT_EQ(used({}, {.top_k = 0}), std::pair(0.7F, 0.05));
  EXPECT_EQ(used({}, {.temperature = 1}), std::pair(1.0F, 0.0));
  EXPECT_EQ(used({}, {.top_p = 0.9}), std::pair(1.0F, 0.0));
  EXPECT_EQ(used({.states_temperature_or_min_p = true}, {}), std::pair(1.0F, 0.0));
}

}  // namespace
}  // namespace dunnock
