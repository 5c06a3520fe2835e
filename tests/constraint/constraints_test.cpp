#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>

#include "constraint/languages.h"
#include "constraint/walker.h"
#include "support/errors.h"

namespace dunnock::test {
namespace {

std::string forced_after(const std::shared_ptr<const Constraint>& constraint, std::string_view text) {
  Walker walker(constraint);
  EXPECT_TRUE(walker.take(text)) << text;
  const std::string forced = walker->forced_text();
  EXPECT_TRUE(walker.take(forced)) << forced;
  return forced;
}

TEST(Choice, IsExactlyOneOfTheTexts) {
  expect_language(choice_constraint({"no", "none", "a.b", "語", ""}), {"no", "none", "a.b", "語", ""},
                  {"n", "non", "axb", "no ", "\xE8\xAA"});
  EXPECT_ERROR(choice_constraint({}), invalid_argument, "at least one");
  EXPECT_ERROR(choice_constraint({"a", "\xFF"}), invalid_argument, "choice 2: invalid UTF-8");
}

TEST(State, NeverAllowsAControlToken) {
  Walker walker(regex_constraint("<end>|<marker>"));
  EXPECT_EQ(walker.allowed(), std::vector<Token>{'<'});
  EXPECT_ERROR(walker->advance(WordTokenizer::marker), invalid_argument, "does not allow token 257");
}

TEST(State, StaysAsItWasAfterAWrongToken) {
  Walker walker(choice_constraint({"ab"}));
  for (const Token token : {Token{'b'}, -1, 9999}) EXPECT_ERROR(walker->advance(token), invalid_argument, "not allow");
  std::uint32_t word = 0;
  EXPECT_ERROR(walker->allow({&word, 1}), invalid_argument, "the mask has 1 words");
  EXPECT_TRUE(walker.take("ab") && walker->complete());
}

TEST(State, ClonesGoTheirOwnWays) {
  Walker walker(choice_constraint({"ab", "acd"}));
  walker.take("a");
  const auto clone = walker->clone();
  clone->advance('b');
  EXPECT_TRUE(clone->complete());
  EXPECT_TRUE(walker.take("cd"));
}

TEST(State, AllowsOnlyValidUtf8) {
  const Texts broken = {"\x80", "\xC3", "\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xFF"};
  expect_language(regex_constraint("[^]*"), {"é語😀", "\xF4\x8F\xBF\xBF"}, broken);
  expect_language(grammar_constraint("root ::= .*"), {"é語😀"}, broken);
  for (const std::string& bytes : broken) expect_schema("{}", {}, {'"' + bytes + '"'});
  expect_schema("{}", {R"("\ud83d\ude00")"}, {R"("\ud83d")", R"("\ude00")", R"("\x41")", "\"\n\""});
}

TEST(State, OneConstraintServesThreadsAndTokenizers) {
  const auto constraint = json_schema_constraint(R"({"items": {"maxLength": 30}})");
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const auto tokenizer = i < 2 ? byte_tokenizer() : std::make_shared<const WordTokenizer>(Texts(i, "x"));
      for (std::size_t length = 0; length < 50; ++length) {
        Walker walker(constraint, tokenizer);
        right += walker.take("[\"" + repeated("é", length) + "\"]") == (length <= 30) ? 1 : 0;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(right, 200);
}

TEST(Cache, KeepsTheSixteenLastUsed) {
  const auto kept = regex_constraint("kept");
  const auto dropped = regex_constraint("dropped");
  for (int i = 0; i < 15; ++i) {
    EXPECT_EQ(regex_constraint("kept"), kept);
    regex_constraint("other" + std::to_string(i));
  }
  EXPECT_NE(regex_constraint("dropped"), dropped);
}

TEST(Cache, KeepsFewLargeOnes) {
  const auto large = [](char letter) { return choice_constraint({std::string(8'000'000, letter)}); };
  const std::weak_ptr<const Constraint> first = large('a');
  for (const char letter : {'b', 'c'}) large(letter);
  EXPECT_FALSE(first.expired());
  for (const char letter : {'d', 'e'}) large(letter);
  EXPECT_TRUE(first.expired());
}

TEST(Cache, TellsKindsAndOptionsApart) {
  EXPECT_TRUE(accepts(regex_constraint("true"), "true"));
  EXPECT_TRUE(accepts(json_schema_constraint("true"), "[ 1]"));
  EXPECT_FALSE(accepts(json_schema_constraint("true", {.max_whitespace = 0}), "[ 1]"));
  EXPECT_TRUE(accepts(json_schema_constraint("true", {.tidy = false}), "1e0001"));
  EXPECT_FALSE(accepts(json_schema_constraint("true"), "1e0001"));
  EXPECT_TRUE(accepts(choice_constraint({"a", "b"}), "a"));
  EXPECT_FALSE(accepts(choice_constraint({"ab"}), "a"));
}

TEST(Regex, ClassesAndEscapes) {
  expect_language(regex_constraint(R"(\d\w\s\S.)"), {"1_ é語"}, {"١_ aa", "1é aa", "1_ a\n"});
  expect_language(regex_constraint(R"([^\d-]\x41\u00e9\u{1F600}\ud83d\ude00\cJ\.)"), {"aAé😀😀\n."}, {"-Aé😀😀\n."});
  expect_language(regex_constraint(R"(\p{Lu}\p{Letter}+\P{L})"), {"Éa語1"}, {"éa1", "Éaa"});
  expect_language(regex_constraint("(?<year>a{2,3})x{b}"), {"aax{b}", "aaax{b}"}, {"ax{b}", "aaaax{b}"});
  expect_language(regex_constraint(R"((?=.*\d)(?!.*aa)\w{3,})"), {"a1a"}, {"aba", "1aa", "a1"});
  expect_language(regex_constraint(""), {""}, {"a"});
}

TEST(Regex, AnchorsInGroupsThatRepeat) {
  expect_language(regex_constraint("^([a-z]+($|/))*$"), {"", "a", "ab/", repeated("ab/", 30) + "c"},
                  {"/", "a//b", "A"});
  expect_schema(R"json({"pattern": "^([a-z]+($|/))*$"})json", {R"("usr/local/bin")"}, {R"("/usr")", R"("a\n")"});
  expect_language(regex_constraint("((^|,)\\d){2,12}"), {"1,2", "1" + repeated(",2", 11)},
                  {"1", "12", "1,23", "1" + repeated(",2", 12)});
  expect_schema(R"json({"not": {"pattern": "^(a$|b|\\n)+$"}})json", {R"("ab")"}, {R"("bba")", R"("bba\n")"});
  EXPECT_ERROR(regex_constraint("((?!ab).)*"), unsupported, "a lookahead in a long repetition");
  EXPECT_ERROR(regex_constraint("(a|$){9}"), unsupported, "must repeat so often");
}

TEST(Regex, ErrorsNameTheColumn) {
  EXPECT_ERROR(regex_constraint("é(b"), invalid_argument, "column 2: this ( is never closed");
  EXPECT_ERROR(regex_constraint("a)"), invalid_argument, "column 2");
  EXPECT_ERROR(regex_constraint("[a"), invalid_argument, "never closed");
  EXPECT_ERROR(regex_constraint("[z-a]"), invalid_argument, "out of order");
  EXPECT_ERROR(regex_constraint("a{3,2}"), invalid_argument, "out of order");
  EXPECT_ERROR(regex_constraint("*a"), invalid_argument, "nothing to repeat");
  EXPECT_ERROR(regex_constraint("a\\"), invalid_argument, "ends too early");
  EXPECT_ERROR(regex_constraint("a\xFF"), invalid_argument, "column 2: invalid UTF-8");
  EXPECT_ERROR(regex_constraint("a^b"), invalid_argument, "no text can satisfy");
  for (const char* pattern : {R"((a)\1)", R"(\bx)", "(?<=a)b", "(?i)a", R"(\p{Script=Han})", "[_[:digit:]]"}) {
    EXPECT_ERROR(regex_constraint(pattern), unsupported, "column");
  }
}

TEST(Gbnf, ReadsTheWholeNotation) {
  const auto constraint = grammar_constraint(
      "\xEF\xBB\xBF# Sums\r\nroot ::= sum \"\\n\"  # to the end\r\nsum ::= sum (\r\n \"+\" | \"\\u2212\") term\r\n"
      "  | term\r\nterm ::= [0-9a-c-]{ 1, 2 } | \"(\" sum \")\" | \"'\" [^'\\x00-\\x1F]* \"'\"");
  expect_language(constraint, {"1\n", "(1+a-)−'é'+3\n"}, {"1", "123\n", "(1\n", "'\t'\n"});
  expect_language(grammar_constraint("# Old line ends\rroot ::= \"a\" # one\r\"b\""), {"ab"}, {"a"});
}

TEST(Gbnf, ErrorsNameTheLine) {
  EXPECT_ERROR(grammar_constraint("root ::= a\na ::= b"), invalid_argument,
               "line 2, column 7: there is no rule named b");
  EXPECT_ERROR(grammar_constraint(""), invalid_argument, "no rule named root");
  EXPECT_ERROR(grammar_constraint("root ::= \"a"), invalid_argument, "never closed");
  EXPECT_ERROR(grammar_constraint("root ::= \"a\"\nroot ::= \"b\""), invalid_argument, "defined twice");
  EXPECT_ERROR(grammar_constraint("root = \"a\""), invalid_argument, "expected a rule");
  EXPECT_ERROR(grammar_constraint("root ::= \"a\" root"), invalid_argument, "no text can satisfy");
  EXPECT_ERROR(grammar_constraint("root ::= <[12]>"), unsupported, "tokens");
}

TEST(Schema, BadPatternIsAnErrorThatNamesThePlace) {
  EXPECT_ERROR(json_schema_constraint(R"({"properties": {"id": {"pattern": "a[b"}}})"), invalid_argument,
               "/properties/id/pattern: pattern, column 2");
}

TEST(Schema, MalformedKeywordsAreErrors) {
  EXPECT_ERROR(json_schema_constraint("{"), invalid_argument, "JSON Schema");
  EXPECT_ERROR(json_schema_constraint("[]"), invalid_argument, "an object or a boolean");
  EXPECT_ERROR(json_schema_constraint(R"({"items": {"type": "text"}})"), invalid_argument, "/items/type");
  EXPECT_ERROR(json_schema_constraint(R"({"$ref": "#/$defs/a"})"), invalid_argument, "/$ref: there is nothing at");
  for (const std::string keyword : {"minLength", "maxItems", "minimum", "multipleOf", "required", "properties", "enum",
                                    "allOf", "anyOf", "oneOf", "not", "uniqueItems", "prefixItems", "dependencies"}) {
    EXPECT_ERROR(json_schema_constraint("{\"" + keyword + "\": \"3\"}"), invalid_argument, "/" + keyword);
  }
  EXPECT_ERROR(json_schema_constraint(R"({"allOf": {}})"), invalid_argument, "/allOf");
}

TEST(Schema, WhatCannotBeEnforcedIsRefusedWithItsPath) {
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {R"({"uniqueItems": true})", "/uniqueItems"},
      {R"({"minProperties": 2})", "/minProperties"},
      {R"({"multipleOf": 987654321})", "/multipleOf"},
      {R"({"$ref": "other.json"})", "/$ref"},
      {R"({"$dynamicRef": "#a"})", "/$dynamicRef"},
      {R"({"pattern": "(a)\\1"})", "/pattern"},
      {R"({"allOf": [{}], "unevaluatedProperties": false})", "/unevaluatedProperties"},
      {R"({"$ref": "#/items"})", ": this schema refers to itself"}};
  for (const auto& [schema, place] : refusals) {
    EXPECT_ERROR(json_schema_constraint(R"({"items": )" + schema + "}"), unsupported, "/items" + place);
  }
}

TEST(Schema, OrdinaryPatternAndLength) {
  expect_schema(R"({"type": "string", "pattern": "^\\d{3}-\\w+$"})", {R"("123-a_1")"},
                {R"("12-a")", R"("123-")", R"("123-a b")", R"("123-a\n")"});
  const auto nested = [](std::size_t length) { return R"({"a":[")" + repeated("é", length - 1) + R"(\n"]})"; };
  expect_schema(R"({"properties": {"a": {"items": {"maxLength": 5000}}}})", {nested(5000)}, {nested(5001)});
}

TEST(Schema, PatternsHoldInEcmascriptAndPython) {
  expect_schema(R"({"pattern": "^\\D+$"})", {R"("José")"}, {R"("a1")", R"("a١")"});
  expect_schema(R"({"not": {"pattern": "^a$"}})", {R"("ab")"}, {R"("a")", R"("a\n")"});
}

TEST(Schema, WhitespaceIsBounded) {
  const auto constraint = json_schema_constraint(
      R"({"type": "object", "properties": {"a": {"const": [1]}}, "required": ["a"], "additionalProperties": false})");
  Walker walker(constraint);
  std::string text;
  for (std::vector<Token> allowed; text.size() < 1000 && !(allowed = walker.allowed()).empty();) {
    const Token token = std::count(allowed.begin(), allowed.end(), '\n') > 0 ? '\n' : allowed.back();
    walker->advance(token);
    text += static_cast<char>(token);
  }
  EXPECT_EQ(text, "{\n\"a\":\n[\n1\n]\n}");
  const auto indented = [](std::size_t blanks) { return "{\r\n" + std::string(blanks, ' ') + "\"a\" : [1]}"; };
  expect_language(constraint, {indented(40)}, {indented(41), " {\"a\":[1]}", "{\"a\":[1]}\n", "{\n\n\"a\":[1]}"});
  EXPECT_ERROR(json_schema_constraint("{}", {.max_whitespace = -1}), invalid_argument, "max_whitespace");
}

TEST(Schema, NoSpellingOfANameEscapesItsSchema) {
  expect_schema(R"({"properties": {"a": {"type": "null"}, "é": {"type": "null"}}, "additionalProperties": true})",
                {R"({"a":null,"\u00e9":null,"b":1})"}, {R"({"\u0061":1})", R"({"\u00E9":1})", R"({"a":null,"a":1})"});
}

TEST(Schema, LongRunsOfOptionalPropertiesKeepTheirRules) {
  constexpr std::size_t count = 200;
  constexpr std::size_t required = 100;
  constexpr std::size_t banned = 150;
  const auto name = [](std::size_t i) { return (i % 3 == 0 ? "\"é" : "\"è") + std::to_string(i * 37 % count) + '"'; };
  std::string properties;
  for (std::size_t i = 0; i < count; ++i) {
    properties += (i > 0 ? "," : "") + name(i) + (i == banned ? ":false" : R"(:{"const":)" + std::to_string(i) + "}");
  }
  std::mt19937 random(1);
  for (const std::size_t least : {0, 3}) {
    const auto constraint =
        json_schema_constraint(R"({"properties":{)" + properties + R"(},"required":[)" + name(required) +
                               R"(],"additionalProperties":false,"minProperties":)" + std::to_string(least) + "}");
    int valid_texts = 0;
    for (int round = 0; round < 300; ++round) {
      std::vector<std::size_t> members(random() % 5);
      for (std::size_t& i : members) i = random() % 8 == 0 ? banned - 1 + random() % 2 : random() % count;
      if (random() % 8 != 0) members.push_back(required);
      if (random() % 4 != 0) std::sort(members.begin(), members.end());
      std::string text = "{";
      for (const std::size_t i : members) text += (text.size() > 1 ? "," : "") + name(i) + ":" + std::to_string(i);
      const bool valid = std::adjacent_find(members.begin(), members.end(), std::greater_equal()) == members.end() &&
                         std::count(members.begin(), members.end(), required) == 1 &&
                         std::count(members.begin(), members.end(), banned) == 0 && members.size() >= least;
      EXPECT_EQ(accepts(constraint, text + "}"), valid) << text;
      valid_texts += valid ? 1 : 0;
    }
    EXPECT_GT(valid_texts, 50);
    expect_language(constraint, {R"({"\u00e90":0,"è37":1,"è100":100})"}, {R"({"é0":1,"è37":1,"è100":100})"});
  }
}

TEST(Schema, NumbersHoldAsDoublesToo) {
  expect_schema(R"({"exclusiveMinimum": 0, "exclusiveMaximum": 1})", {"0.5", "0.9999999999999999"},
                {"0", "-0.0", "1.0", "10e-1", "1e-999", "0.99999999999999999999"});
  expect_tidied(R"({"exclusiveMinimum": 0, "exclusiveMaximum": 1})", {}, {"1e-7"});
  expect_schema(R"({"type": "integer", "minimum": -12.5, "maximum": 18446744073709551617})",
                {"-12", "0", "18446744073709551617"}, {"-13", "01", "1.5", "18446744073709551618"});
  expect_schema(R"({"multipleOf": 0.01})", {"0.07", "-3", "1.10"}, {"0.075"});
  expect_schema(R"({"minimum": 1, "exclusiveMinimum": true})", {"1.5"}, {"1"});
}

TEST(Schema, Formats) {
  const std::vector<Texts> cases = {
      {"date", "2000-02-29", "1900-02-29"},
      {"time", "23:59:59.5+01:00", "24:00:00Z"},
      {"date-time", "2024-02-29T00:00:00Z", "2024-04-31T00:00:00Z"},
      {"duration", "P1Y2MT3H", "PT"},
      {"email", "a.b@example.com", "a..b@example.com"},
      {"hostname", "a-b.example", "a-.example"},
      {"ipv4", "192.0.2.255", "192.0.2.256"},
      {"ipv6", "2001:db8::192.0.2.1", "1::2::3"},
      {"uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567-e89b-12d3-a456-42661417400"},
      {"uri", "https://example.com:80/a%20b?c=d#e", "/a"},
      {"uri-reference", "../a?b", "a b"},
      {"json-pointer", "/a~1b/0", "/a~"}};
  for (const Texts& row : cases) {
    expect_schema(R"({"format": ")" + row[0] + "\"}", {'"' + row[1] + '"', "1"}, {'"' + row[2] + '"'});
  }
}

TEST(Limits, LargeInputIsRefused) {
  EXPECT_ERROR(regex_constraint(std::string((8 << 20) + 1, 'a')), unsupported, "limit of 8388608");
  EXPECT_TRUE(accepts(regex_constraint(repeated("(", 200) + "a" + repeated(")", 200)), "a"));
  EXPECT_ERROR(regex_constraint(repeated("(", 201)), unsupported, "more than 200 deep");
  EXPECT_ERROR(grammar_constraint("root ::= " + repeated("(", 201)), unsupported, "more than 200 deep");
  EXPECT_ERROR(json_schema_constraint(repeated(R"({"items":)", 5000)), invalid_argument, "200");
  EXPECT_ERROR(regex_constraint("(?=.*a.{30}$).*b.{29}"), unsupported, "too large or complex");
  std::string chain = R"({"$ref": "#/$defs/0", "$defs": {)";
  for (int i = 0; i < 300; ++i) {
    chain += '"' + std::to_string(i) + R"(": {"$ref": "#/$defs/)" + std::to_string(i + 1) + "\"},";
  }
  EXPECT_ERROR(json_schema_constraint(chain + R"("300": {}}})"), unsupported, "references nest more than 200 deep");
}

TEST(Limits, WorkThatGrowsFasterThanTheInputIsRefused) {
  for (const std::string opening :
       {R"({"properties": {"a": {"minimum": )", R"({"additionalProperties": {"not": {"const": )"}) {
    std::string schema = R"({"allOf": [{})";
    for (int i = 0; i < 20000; ++i) schema += "," + opening + std::to_string(i) + "}}}";
    EXPECT_ERROR(json_schema_constraint(schema + "]}"), unsupported, "too large or complex");
  }
  EXPECT_ERROR(regex_constraint("[" + repeated("\\p{L}", 100000) + "]"), unsupported, "too large or complex");
}

TEST(Limits, LargeCountsCostNothing) {
  expect_language(regex_constraint("(a{1000000}){1000000}|b{0,2000000000}"), {"bbb"}, {"aaa"});
  expect_schema(R"({"maxItems": 1e9, "minItems": 2, "items": {"maxLength": 1e30}})", {R"(["a", 1])"}, {"[1]"});
  expect_language(regex_constraint(".*a.{30}"), {repeated("ab", 50) + "b"}, {repeated("ab", 50)});
}

TEST(Limits, LongAndDeepTextsGoThrough) {
  expect_schema("{}", {repeated("[", 20000) + repeated("]", 20000)}, {});
  expect_schema(R"({"maxLength": 100000})", {'"' + repeated("x", 100000) + '"'}, {});
  expect_language(grammar_constraint("root ::= [a-z] root | \"\""), {repeated("x", 50000)}, {});
}

TEST(Limits, ManyChoices) {
  Texts choices(50000);
  for (std::size_t i = 0; i < choices.size(); ++i) choices[i] = "choice " + std::to_string(7 * i);
  expect_language(choice_constraint(choices), {"choice 0", "choice 349993"}, {"choice 8"});
}

TEST(ForcedText, RunsUpToTheNextDecision) {
  const auto choices = choice_constraint({"the cat", "the cow", "the cows"});
  EXPECT_EQ(forced_after(choices, ""), "the c");
  EXPECT_EQ(forced_after(choices, "the co"), "w");
  EXPECT_EQ(forced_after(choices, "the cow"), "");
  EXPECT_EQ(forced_after(regex_constraint("a{1000}"), ""), repeated("a", 256));
}

TEST(ForcedText, FollowsTheLayoutOfTheJsonSoFar) {
  const auto person = json_schema_constraint(R"({
    "type": "object", "required": ["name", "home"], "additionalProperties": false,
    "properties": {"name": {"type": "string"},
                   "home": {"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}}}})");
  EXPECT_EQ(forced_after(person, "{\""), R"(name": ")");
  EXPECT_EQ(forced_after(person, R"({"name": "A)"), "");
  EXPECT_EQ(forced_after(person, R"({"name": "A")"), R"(, "home": {"city": ")");
  EXPECT_EQ(forced_after(person, R"({"name":"A")"), R"(,"home":{"city":")");
  EXPECT_EQ(forced_after(person, "{\n  \"name\": \"A\""), ",\n  \"home\": {\n    \"city\": \"");
}

}  // namespace
}  // namespace dunnock::test
