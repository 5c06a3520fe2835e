#include "constraint/schema/enforceable.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "base/json.h"
#include "constraint/languages.h"
#include "support/errors.h"

namespace dunnock::test {
namespace {

using constraint::enforceable_part;

constraint::EnforceableSchema enforceable_part(std::string_view schema) {
  return enforceable_part(schema, [](const std::string& text) { json_schema_constraint(text); });
}

/// `places` are those of the parts that are left out, in any order.
void expect_rest(const std::string& schema, const Texts& places, const Texts& valid, const Texts& invalid) {
  SCOPED_TRACE(schema);
  const auto [rest, left_out] = enforceable_part(schema);
  EXPECT_EQ(left_out.size(), places.size()) << testing::PrintToString(left_out);
  for (const std::string& place : places) {
    const auto names_it = [&](const std::string& line) { return line.starts_with("JSON Schema: " + place + ": "); };
    EXPECT_TRUE(std::ranges::any_of(left_out, names_it)) << place << testing::PrintToString(left_out);
  }
  expect_schema(rest, valid, invalid);
}

TEST(EnforceablePart, IsTheWholeOfAGoodSchema) {
  const std::string schema = R"({ "type": "string" })";
  EXPECT_EQ(enforceable_part(schema).schema, schema);
  EXPECT_TRUE(enforceable_part(schema).left_out.empty());
}

TEST(EnforceablePart, KeepsAllTheRest) {
  expect_rest(R"({"type": "object", "required": ["a"], "additionalProperties": false, "properties": {
                  "a": {"type": "string", "pattern": "(a)\\1", "maxLength": 2, "format": "phone"},
                  "b/c": {"type": "array", "items": {"type": "object"}, "uniqueItems": true},
                  "not": {"$ref": "other.json"}, "d": {"type": "str"}, "e": "string"}})",
              {"/properties/a/pattern", "/properties/a/format", "/properties/b~1c/uniqueItems", "/properties/not/$ref",
               "/properties/d/type", "/properties/e"},
              {R"({"a":"xy","b/c":[{},{}],"not":1,"d":2,"e":3})"},
              {"{}", R"({"a":"xyz"})", R"({"a":1})", R"({"a":"","b/c":[1]})", R"({"a":"","z":1})"});
  expect_rest(R"({"allOf": [{"required": ["a"]}], "unevaluatedProperties": false})", {"/unevaluatedProperties"},
              {R"({"a":1})"}, {"{}"});
  expect_rest(R"({"name": "f", "parameters": {"type": "string", "max_length": 1}})", {"/parameters/max_length"},
              {R"("ab")"}, {"1"});
}

TEST(EnforceablePart, WeakensWhatNegatesALostPart) {
  expect_rest(R"({"type": "string", "not": {"pattern": "(a)\\1"}})", {"/not/pattern", "/not"}, {R"("b")"}, {"1"});
  expect_rest(
      R"({"oneOf": [{"$ref": "#/$defs/a"}, {"const": "b"}], "$defs": {"a": {"type": "string", "pattern": "\\ba"}}})",
      {"/$defs/a/pattern", "/oneOf"}, {R"("a")", R"("b")"}, {"1"});
  expect_rest(R"({"anyOf": [{"maxLength": 1}], "oneOf": [{"type": "string", "pattern": "\\ba"}, {"const": "b"}]})",
              {"/oneOf/0/pattern", "/oneOf"}, {R"("b")"}, {"1", R"("ab")"});
  expect_rest(R"({"if": {"pattern": "\\ba"}, "then": {"maxLength": 1}})", {"/if/pattern", "/if"}, {R"("bb")"}, {});
  expect_rest(R"({"contains": {"pattern": "\\ba"}, "maxContains": 1})", {"/contains/pattern", "/maxContains"},
              {R"(["a","b"])"}, {"[]"});
}

TEST(EnforceablePart, KeepsTheKeysThatALostPartNames) {
  expect_rest(R"({"patternProperties": {"\\ba": {}, "^b": {"type": "null"}}, "additionalProperties": false})",
              {R"(/patternProperties/\ba)", "/additionalProperties"}, {R"({"a":1,"b":null})"}, {R"({"b":1})"});
  expect_rest(R"({"properties": {"a": {"type": "null"}}, "allOf": [{"$ref": "base.json"}]})", {"/allOf/0/$ref"},
              {R"({"a":null,"b":1})"}, {R"({"a":1})"});
}

TEST(EnforceablePart, FollowsTheCallersCompiler) {
  const auto without_contains = [](const std::string& text) {
    const auto schema = base::Json::parse(text, {.name = "the tool 'f': JSON Schema"});
    if (schema.contains("contains")) schema.at("contains").reject("not here", ErrorKind::unsupported);
  };
  expect_schema(enforceable_part(R"({"contains": {"const": 1}, "maxItems": 1})", without_contains).schema, {"[2]"},
                {"[1,1]"});
}

TEST(EnforceablePart, GivesUpOnEndlessFaults) {
  std::string schema = R"({"type": "object", "properties": {"": {})";
  for (int i = 0; i < 300; ++i) schema += ",\"" + std::to_string(i) + R"(": {"type": "x"})";
  const auto [rest, left_out] = enforceable_part(schema + "}}");
  EXPECT_EQ(left_out.back(), "JSON Schema: so much is left out that only the type of the whole is enforced");
  expect_schema(rest, {R"({"a":1})"}, {"1"});
}

TEST(EnforceablePart, DoesNotMendWhatIsNoSchemaOrHasNoValue) {
  EXPECT_ERROR(enforceable_part("{"), invalid_argument, "JSON Schema");
  EXPECT_ERROR(enforceable_part(R"({"type": "string", "const": 1})"), invalid_argument, "no text can satisfy");
}

}  // namespace
}  // namespace dunnock::test
