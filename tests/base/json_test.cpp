#include "base/json.h"

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "base/json_writer.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock::base {
namespace {

TEST(Json, ReadsEveryKind) {
  const Json root = Json::parse(R"({"b": true, "n": null, "s": "é\n\ud83d\ude00", "a": [1, -2, 2.5], "o": {}})");
  EXPECT_TRUE(root.at("b").as_bool());
  EXPECT_EQ(root.at("s").as_string(), "é\n😀");
  EXPECT_EQ(root.at("a").at(1).as<int>(), -2);
  EXPECT_EQ(root.at("a").at(2).as<float>(), 2.5F);
  EXPECT_EQ(root.at("o").size(), 0U);
  EXPECT_TRUE(root.contains("n"));
  EXPECT_FALSE(root.get("n"));
  EXPECT_EQ(root.get("n", 7), 7);
  EXPECT_EQ(root.get("missing", "fallback"), "fallback");
  EXPECT_TRUE(Json().is_null());
}

TEST(Json, ValuesOutliveTheirRoot) {
  std::vector<std::string> seen;
  for (const Json& item : Json::parse(R"({"a": ["x", "y"]})").at("a").items()) seen.push_back(item.as<std::string>());
  EXPECT_EQ(seen, (std::vector<std::string>{"x", "y"}));
}

TEST(Json, RepeatedKeysKeepTheFirstPlaceAndTheLastValue) {
  EXPECT_EQ(Json::parse(R"({"z": 1, "a": 2, "z": {"k": 3}})").dump(), R"({"z":{"k":3},"a":2})");

  std::string text = "{";
  for (int i = 0; i < 3000; ++i) text += '"' + std::to_string(999 - i % 1000) + "\":" + std::to_string(i) + ',';
  text.back() = '}';
  const Json large = Json::parse(text);
  ASSERT_EQ(large.size(), 1000U);
  int position = 0;
  for (const auto& [key, value] : large.members()) {
    EXPECT_EQ(key, std::to_string(999 - position));
    EXPECT_EQ(value.as_int(), 2000 + position++);
    EXPECT_EQ(large.at(key).identity(), value.identity());
  }
  EXPECT_FALSE(large.contains("1000"));
}

TEST(Json, IntegersAreExact) {
  const Json list = Json::parse("[18446744073709551615, -9223372036854775808, 9007199254740993, 2.0, 1e30, 300, -0]");
  EXPECT_EQ(list.at(0).as_uint(), std::numeric_limits<std::uint64_t>::max());
  EXPECT_EQ(list.at(1).as_int(), std::numeric_limits<std::int64_t>::min());
  EXPECT_EQ(list.at(2).as_int(), 9007199254740993);
  EXPECT_EQ(list.at(3).as_int(), 2);
  EXPECT_FALSE(list.at(3).is_integer());
  EXPECT_EQ(list.at(6).as_uint(), 0U);
  EXPECT_ERROR(list.at(0).as_int(), bad_file, "out of range");
  EXPECT_ERROR(list.at(1).as_uint(), bad_file, "0 or more");
  EXPECT_ERROR(list.at(4).as_uint(), bad_file, "1e30 is out of range");
  EXPECT_ERROR(list.at(5).as<std::uint8_t>(), bad_file, "300 is out of range");
}

TEST(Json, ErrorsNameTheDocumentAndThePlace) {
  const Json root =
      Json::parse(R"({"a/b": [0, {"c": "te\nxt"}, 0.5]})", {.name = "schema", .error = ErrorKind::invalid_argument});
  const Json list = root.at("a/b");
  EXPECT_ERROR(list.at(1).at("c").as_int(), invalid_argument, R"(schema: /a~1b/1/c: expected a number, got "te\nxt")");
  EXPECT_ERROR(list.at(2).as_int(), invalid_argument, "/a~1b/2: expected an integer, got 0.5");
  EXPECT_ERROR(list.at(3), invalid_argument, "expected at least 4 items, got 3");
  EXPECT_ERROR(list.at("key"), invalid_argument, "expected an object, got an array");
  EXPECT_ERROR(root.at("d"), invalid_argument, R"(schema: "d" is missing)");
  EXPECT_ERROR(list.reject("no", ErrorKind::unsupported), unsupported, "schema: /a~1b: no");
}

TEST(Json, RefusesBadText) {
  EXPECT_ERROR(Json::parse("{\n  \"a\": 1,\n}"), bad_file, "line 3, column 1: JSON has no comma after the last");
  EXPECT_ERROR(Json::parse("[1, // One.\n2]"), bad_file, "line 1, column 5: JSON has no comments");
  EXPECT_ERROR(Json::parse("```json\n{}\n```"), bad_file, "Markdown fence");
  EXPECT_ERROR(Json::parse("# A bird\n$schema: x\ntype: object\n"), bad_file, "looks like YAML");
  EXPECT_ERROR(Json::parse("- type: function\n"), bad_file, "looks like YAML");
  EXPECT_ERROR(Json::parse("{“a”: 1}"), bad_file, "column 2: JSON has straight quotes");
  EXPECT_ERROR(Json::parse(R"({"a”: "b"})"), bad_file, "JSON has straight quotes");
  EXPECT_ERROR(Json::parse("{'a': 1}"), bad_file, "column 2: JSON has double quotes");
  EXPECT_ERROR(Json::parse(R"({"a": [1, 2)"), bad_file, "cut short");
  EXPECT_ERROR(Json::parse(" \n"), bad_file, "is empty");
  EXPECT_ERROR(Json::parse("1 2"), bad_file, "not valid JSON");
  EXPECT_ERROR(Json::parse("[NaN]"), bad_file, "not valid JSON");
  EXPECT_ERROR(Json::parse("[1e999]"), bad_file, "overflow");
  EXPECT_ERROR(Json::parse(std::string("{}\0x", 4)), bad_file, "NUL");
  EXPECT_ERROR(Json::parse(std::string(1'000'000, '[')), bad_file, "deeper than the limit of 256");
  EXPECT_ERROR(Json::parse("[1, 2]", {.max_bytes = 5}), bad_file, "limit of 5 bytes");
}

TEST(Json, LongGapsChangeNeitherValuesNorErrors) {
  const std::string gap(200'000, '\n');
  EXPECT_EQ(Json::parse(R"(["\"\\",)" + gap + "1]").dump(), R"(["\"\\",1])");
  EXPECT_ERROR(Json::parse(gap + "  x"), bad_file, "line 200001, column 3");
  EXPECT_ERROR(Json::parse(gap + "\"\\\"\t\""), bad_file, "must be escaped");
}

TEST(Json, FilesMayHaveWhatPythonWrites) {
  const test::TempDir folder;
  const Json list =
      Json::load(folder.write("config.json", "\xEF\xBB\xBF[null, NaN, \"\\\"NaN\",\r\n-Infinity, Infinity]"));
  EXPECT_TRUE(list.at(0).is_null());
  EXPECT_TRUE(std::isnan(list.at(1).as_double()));
  EXPECT_EQ(list.at(2).as_string(), "\"NaN");
  EXPECT_EQ(list.at(3).as_double(), -HUGE_VAL);
  EXPECT_EQ(list.at(4).as_double(), HUGE_VAL);
  EXPECT_ERROR(list.at(1).as_int(), bad_file, "config.json: /1: expected an integer, got NaN");
  EXPECT_ERROR(Json::load(folder.write("a.json", "version https://git-lfs.github.com/spec/v1\n")), bad_file, "Git LFS");
}

TEST(Json, ComparesAsJsonSchemaDoes) {
  const auto equal = [](const char* left, const char* right) { return Json::parse(left) == Json::parse(right); };
  EXPECT_TRUE(equal(R"({"a": [1, null], "b": -2})", R"({"b": -2.0, "a": [1.0, null]})"));
  EXPECT_FALSE(equal(R"({"a": 1})", R"({"b": 1})"));
  EXPECT_FALSE(equal("[1, 2]", "[2, 1]"));
  EXPECT_FALSE(equal("1", "true"));
  EXPECT_FALSE(equal("9007199254740993", "9007199254740992"));
  EXPECT_FALSE(equal("18446744073709551615", "18446744073709551616"));
}

TEST(Json, DamagedTextIsRefusedOrReadsBackTheSame) {
  const std::string good = R"({"a": [1, -2.5e3, true, null, "x\u00e9"], "b": {"c": {}, "d": [[]]}, "e": "Infinity"})";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text = good;
    text[random() % text.size()] = good[random() % good.size()];
    try {
      const Json value = Json::parse(text, {.non_finite = true});
      EXPECT_EQ(Json::parse(value.dump()), value) << text;
      ++accepted;
    } catch (const Error& error) {
      EXPECT_NE(std::string_view(error.what()).find("not valid JSON"), std::string_view::npos) << error.what();
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST(JsonWriter, WritesNestedValues) {
  JsonWriter out;
  out.begin_object().field("text", "\"\\\n\x01é\xE8\xAA").field("yes", true).field("zero", -0.0);
  out.key("list").array(std::vector{-HUGE_VAL, 0.5}).key("empty").begin_object().end_object().field("n", -3);
  EXPECT_EQ(out.end_object().text(),
            R"({"text":"\"\\\n\u0001é�","yes":true,"zero":-0.0,"list":[null,0.5],"empty":{},"n":-3})");
}

TEST(JsonWriter, FloatsReadBackExactly) {
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    const auto number = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
    if (!std::isfinite(number)) continue;
    EXPECT_EQ(Json::parse(JsonWriter().value(number).text()).as_double(), number);
  }
}

}  // namespace
}  // namespace dunnock::base
