#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "constraint/languages.h"
#include "support/errors.h"

namespace dunnock::test {
namespace {

std::string set_of(const std::string& items, const std::string& more = "") {
  return R"({"type": "array", "uniqueItems": true, "items": )" + items + more + "}";
}

std::string bytes_after(const std::string& schema, const std::string& text) {
  Walker walker(json_schema_constraint(schema, {.max_whitespace = 0}));
  EXPECT_TRUE(walker.take(text)) << text;
  std::string bytes;
  for (const Token token : walker.allowed()) bytes += static_cast<char>(token);
  return bytes;
}

TEST(UniqueItems, StringsDifferAsDecodedText) {
  expect_schema(set_of(R"({"type": "string"})"),
                {"[]", R"(["a", "ab", "", "A", "a\"", "a\\", "a,"])", R"([ "😀" , "\ud83d\ude01" ])"},
                {R"(["a","a"])", R"(["", "b", ""])", R"(["a","\u0061"])", R"(["\n","\u000A"])", R"(["/","\/"])",
                 R"(["😀","\ud83d\ude00"])"});
}

TEST(UniqueItems, NumbersHaveOneSpelling) {
  expect_schema(set_of(R"({"type": "integer"})"), {"[1, 12, -1, 0, 120]"}, {"[1,1]", "[12, 1, 12 ]", "[0,-0]"});
  expect_schema(set_of(R"({"type": "number"})"), {"[1, 1.5, 0.1]"},
                {"[1,1.0]", "[1,1e0]", "[0.1,0.10000000000000000001]"});
  expect_schema(set_of(R"({"enum": [1, "1", true, "true", null]})"), {R"([1,"1",true,"true",null])"}, {"[null,null]"});
}

TEST(UniqueItems, EachArrayIsASetOfItsOwn) {
  const std::string set = set_of(R"({"type": "string"})");
  expect_schema(R"({"items": )" + set + "}", {R"([["a"],["a"],["b","a"]])"}, {R"([["a"],["b","b"]])"});
  expect_schema(R"({"additionalProperties": )" + set + "}", {R"({"a":["a","]"],"[":["a"]})"}, {R"({"a":["]","]"]})"});
  expect_schema(R"({"properties": {"a": )" + set + R"(, "b": {}}})", {R"({"a":["a"],"b":["a","a"]})"}, {});
}

TEST(UniqueItems, NeverLeadIntoADeadEnd) {
  const std::string words = set_of(R"({"enum": ["ab", "ac", "b"]})");
  EXPECT_EQ(bytes_after(words, R"(["ab","a)"), "c");
  EXPECT_EQ(bytes_after(words, R"(["ab","ac",")"), "b");
  EXPECT_EQ(bytes_after(words, R"(["ab","ac","b")"), "]");
  const std::string numbers = set_of(R"({"type": "integer", "minimum": 1, "maximum": 11})");
  EXPECT_EQ(bytes_after(numbers, "[1,10,1"), "1");
  EXPECT_EQ(bytes_after(numbers, "[1,10,11,"), "23456789");
  // Once only the second branch is left, its repeats are needed.
  const std::string either = R"({"anyOf": [)" + set_of(R"({"type": "integer"})") + R"(, {"const": ["a", "a"]}]})";
  expect_schema(either, {R"(["a","a"])", "[1,2]"}, {"[1,1]"});
}

TEST(UniqueItems, NeedEnoughValues) {
  const std::string three = R"({"anyOf": [{"type": "string", "pattern": "^[ab]$"}, {"enum": ["b", null]}]})";
  expect_schema(set_of(three, R"(, "minItems": 3)"), {R"(["b",null,"a"])"}, {R"(["a","b"])"});
  EXPECT_ERROR(json_schema_constraint(set_of(three, R"(, "minItems": 4)")), invalid_argument, "no text can satisfy");
  EXPECT_ERROR(json_schema_constraint(set_of(R"({"type": "object"})")), unsupported, "an array or an object");
}

TEST(UniqueItems, HoldWithinTokensThatSpanItems) {
  const Texts words = {R"(["a","a")", R"(["a","b")", R"(","a)", R"(","b)", R"(b",)", R"(b"])"};
  const auto tokenizer = std::make_shared<const WordTokenizer>(words);
  const auto words_after = [&](const std::string& text) {
    Walker walker(json_schema_constraint(set_of(R"({"enum": ["a", "b"]})")), tokenizer);
    EXPECT_TRUE(walker.take(text));
    Texts allowed;
    for (const Token token : walker.allowed()) {
      if (token > WordTokenizer::marker) allowed.emplace_back(tokenizer->bytes(token));
    }
    return allowed;
  };
  EXPECT_EQ(words_after(""), Texts{words[1]});
  EXPECT_EQ(words_after(R"(["a)"), Texts{words[3]});
  EXPECT_EQ(words_after(R"(["a",")"), Texts{words[5]});
}

TEST(UniqueItems, ACloneOrARefusedTokenLeavesNoTrace) {
  Walker walker(json_schema_constraint(set_of(R"({"type": "integer"})")));
  ASSERT_TRUE(walker.take("[1,"));
  const auto clone = walker->clone();
  clone->advance('2');
  clone->advance(',');
  ASSERT_TRUE(walker.take("1"));
  EXPECT_ERROR(walker->advance(','), invalid_argument, "does not allow");
  EXPECT_TRUE(walker.take("0,2]") && walker->complete());
}

TEST(TidyObject, RepeatsNoName) {
  expect_tidied("{}", {R"({"a":{"a":"a","b":["a","a"]},"b":[{"a":1},{"a":1}],"ab":0})"},
                {R"({"a":1,"a":2})", R"({"a":{"b":1},"\u0061":2})", R"([{"a":{"":1, "" :1}}])"});
  const std::string by_name = R"({"propertyNames": {"enum": ["a", "b"]}, "additionalProperties": {"const": true}})";
  EXPECT_EQ(bytes_after(by_name, R"({"b":true,")"), "a");
  EXPECT_EQ(bytes_after(by_name, R"({"b":true,"a":true)"), "}");
}

}  // namespace
}  // namespace dunnock::test
