// The default language of a JSON Schema, and what is done about mistakes in one.

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "constraint/languages.h"
#include "support/errors.h"

namespace dunnock::test {
namespace {

TEST(TidyObject, HasOnlyTheKeysThatAreNamed) {
  expect_tidied(R"({"properties": {"a": {}}, "required": ["b"]})", {R"({"a":1,"b":2})", R"({"b":2})"},
                {R"({"b":2,"c":3})"});
  expect_tidied(R"({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"required": ["a"]}}})", {R"([{"a":{"b":1}}])"},
                {R"([{"a":1,"b":1}])"});
  expect_tidied(R"({"properties": {"c": {}}, "dependentRequired": {"a": ["b"]}})",
                {R"({"c":1,"b":2})", R"({"a":1,"b":2})", "{}"}, {R"({"d":1})"});
}

TEST(TidyObject, IsClosedAfterThePartsAreCombined) {
  expect_tidied(R"({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]})", {R"({"a":1,"b":2})"},
                {R"({"a":1,"c":2})"});
  expect_tidied(R"({"properties": {"a": {}}, "if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}})",
                {R"({"a":1,"b":2})", R"({"a":2})"}, {R"({"a":2,"b":2})"});
  // Closing the parts first would let these through.
  expect_schema(R"({"not": {"required": ["a"]}})", {R"({"b":1})"}, {R"({"a":1,"b":1})"});
  expect_schema(R"({"oneOf": [{"required": ["a"]}, {"required": ["a", "b"]}]})", {R"({"a":1})"}, {R"({"a":1,"b":1})"});
}

TEST(TidyObject, StaysOpenWhereTheSchemaSaysOrNeedsIt) {
  for (const char* schema :
       {R"({"type": "object"})", R"({"properties": {}})", R"({"properties": {"a": {}}, "additionalProperties": true})",
        R"({"required": ["a"], "allOf": [{"additionalProperties": {}}]})",
        R"({"properties": {"a": {}}, "patternProperties": {"^z": {}}})",
        R"({"properties": {"a": {}}, "minProperties": 2})",
        R"({"properties": {"a": {}, "b": {"type": "integer", "minimum": 0.1, "maximum": 0.9}},
                                 "minProperties": 2})",
        R"({"type": "object", "properties": {"a": {}, "b": {"$ref": "#"}}, "minProperties": 2})"}) {
    expect_schema(schema, {R"({"a":1,"z":2})"}, {});
  }
  expect_tidied(R"({"properties": {"a": {}, "b": {"type": "array"}}, "minProperties": 2})", {R"({"a":1,"b":[]})"},
                {R"({"a":1,"z":2})"});
}

TEST(TidyString, EndsWhereItIsStuckInALoop) {
  const auto quoted = [](const std::string& text) { return '"' + text + '"'; };
  const std::string phrase = "It is so, yes!! ";
  const std::string long_phrase = repeated("ab ", 33) + "c";
  expect_tidied("{}",
                {quoted("Well:" + repeated(phrase, 32)), quoted(repeated(long_phrase, 8)),
                 "[" + repeated(quoted(repeated(phrase, 31)) + ",", 3) + "0]"},
                {quoted("Well:" + repeated(phrase, 32) + "I"), quoted(repeated(long_phrase, 8) + "a"),
                 quoted(repeated("say \\\"no\\\" ", 60)), quoted(repeated("これは猫。", 40))});
  for (const char* data : {" ", "AAAB", "0, ", "| --- ", "\\n  ", "─"}) {
    expect_schema("{}", {quoted(repeated(data, 600))}, {});
  }
  // The schema may need the loop.
  expect_schema(R"({"minLength": 800})", {quoted(repeated(phrase, 50))}, {});
  expect_schema(R"({"const": )" + quoted(repeated(phrase, 50)) + "}", {quoted(repeated(phrase, 50))}, {});
}

TEST(TidyNumber, HasFewDigits) {
  const std::string twenty(20, '7');
  expect_tidied("{}", {"-" + twenty + "." + twenty + "e-123", "0E+0"}, {twenty + "7", "0.7" + twenty, "1e0001"});
  expect_tidied(R"({"type": "integer"})", {twenty, "-" + twenty}, {twenty + "7"});
  expect_tidied(R"({"multipleOf": 7})", {twenty}, {twenty + "7"});
  expect_tidied(R"({"minimum": 0})", {twenty, "1.5e300"}, {twenty + "7", "1.7" + twenty});
}

TEST(TidyNumber, StartsWithinItsBounds) {
  const std::string fraction = R"({"type": "number", "minimum": 0, "maximum": 1})";
  expect_tidied(fraction, {"0.95", "1", "1.0", "1e-7"}, {"9.5e-1"});
  EXPECT_EQ(Walker(json_schema_constraint(fraction)).allowed(), (std::vector<Token>{'0', '1'}));
  expect_tidied(R"({"minimum": -500, "maximum": -5})", {"-7e1", "-70"}, {"-1e2"});
}

TEST(TidyNumber, GivesWayToBoundsThatLeaveNoOtherSpelling) {
  expect_tidied(R"({"type": "number", "minimum": 1e30})", {"2.5e30"}, {"1" + repeated("0", 30)});
  expect_tidied(R"({"type": "number", "minimum": 0, "maximum": 1e-25})", {"0", "5e-26"}, {"5e-0026"});
  expect_tidied(R"({"type": "integer", "minimum": 1e30})", {"1" + repeated("0", 30)}, {"1" + repeated("0", 60)});
  expect_schema(R"({"const": 1e30})", {"1" + repeated("0", 30)}, {});
}

TEST(TidyNumber, FitsTheIntegerThatItsFormatNames) {
  expect_tidied(R"({"type": "integer", "format": "int32"})", {"2147483647", "-2147483648"},
                {"2147483648", "-2147483649"});
  expect_tidied(R"({"type": "integer", "format": "uint64"})", {"18446744073709551615"}, {"18446744073709551616", "-1"});
  expect_schema(R"({"type": "integer", "format": "uint8", "minimum": 300})", {"300"}, {});
  expect_schema(R"({"not": {"type": "integer", "format": "int8"}})", {"0.5"}, {"300"});
}

TEST(WrappedSchema, IsEnforced) {
  const std::string schema = R"({"$ref": "#/$defs/a", "$defs": {"a": {"const": 1}}})";
  const std::vector<std::pair<std::string, std::string>> wrappers = {
      {R"({"name": "a", "strict": true, "schema": )", "}"},
      {R"({"type": "json_schema", "name": "a", "schema": )", "}"},
      {R"({"type": "json_schema", "json_schema": {"name": "a", "schema": )", "}}"},
      {R"({"response_format": {"type": "json_schema", "json_schema": )", "}}"},
      {R"({"name": "f", "description": "", "parameters": )", "}"},
      {R"({"type": "function", "function": {"name": "f", "parameters": )", "}}"},
      {R"({"name": "f", "input_schema": )", "}"},
      {R"({"name": "f", "title": "F", "inputSchema": )", "}"}};
  for (const auto& [before, after] : wrappers) expect_schema(before + schema + after, {"1"}, {"2", "{}"});
}

TEST(WrappedSchema, AnEmptyWrapperIsNamed) {
  for (const bool tidy : {true, false}) {
    for (const char* wrapper : {R"({"name": "a", "strict": true})", R"({"type": "json_schema"})",
                                R"({"type": "function", "function": {"name": "f"}})", R"({"type": "json_object"})",
                                R"({"type": "json_schema", "json_schema": {"name": "a", "schema": "{}"}})"}) {
      EXPECT_ERROR(json_schema_constraint(wrapper, {.tidy = tidy}), invalid_argument, "this is a response format");
    }
  }
}

TEST(WrappedSchema, ASchemaMayHaveSuchKeys) {
  expect_schema(R"({"name": "a", "type": "string", "schema": {"type": "null"}})", {R"("a")"}, {"null"});
  expect_schema(R"({"properties": {"name": {"type": "null"}, "schema": {"type": "null"}}})",
                {R"({"name":null,"schema":null})"}, {R"({"schema":1})"});
}

TEST(Mistakes, WhatWasMeantToRestrictIsRefused) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {R"({"type": "string", "max_length": 3})", "/max_length: this is no keyword; write maxLength"},
      {R"({"type": "object", "propertes": {"a": {}}})", "write properties"},
      {R"({"properties": {"a": {}}, "requried": ["a"]})", "write required"},
      {R"({"type": "object", "AdditionalProperties": false})", "write additionalProperties"},
      {R"({"items": {"Type": "string"}})", "/items/Type: this is no keyword; write type"},
      {R"({"items": {"ref": "#"}})", "write $ref"},
      {R"({"type": "integer", "max": 5})", "write maximum"},
      {R"({"type": "string", "choices": ["a"]})", "write enum"},
      {R"({"type": "array", "maxLength": 3})", "is for another type; write maxItems"},
      {R"({"type": "object", "name": {"type": "string"}})", R"(/name: this is no keyword; put its schema under)"},
      {R"({"name": "string", "age": "integer"})", "put its schema under"},
      {R"({"name": "Ada", "age": 36})", "looks like an example"},
      {R"({"$defs": {"a": {"type": "null"}}})", "only definitions"}};
  for (const auto& [schema, message] : mistakes) {
    EXPECT_ERROR(json_schema_constraint(schema), invalid_argument, message);
    EXPECT_NO_THROW(json_schema_constraint(schema, {.tidy = false})) << schema;
  }
  EXPECT_ERROR(json_schema_constraint(R"({"type": "integer", "divisibleBy": 2})"), unsupported, "/divisibleBy");
  EXPECT_ERROR(json_schema_constraint(R"({"type": "string", "format": "phone"})"), unsupported, "/format: \"phone\"");
}

TEST(Mistakes, NotesAreLeftAlone) {
  for (const char* schema :
       {R"({"title": "Anything", "description": "", "x-order": 1})", R"({"type": "string", "_format": "date"})",
        R"({"type": "string", "x-max-length": 0, "javaType": "S", "cost": 3, "options": {"width": 2}, "min": 0})",
        R"({"enum": ["a"], "enums": ["b"], "enumNames": ["A"], "format": "letter"})",
        R"({"type": "string", "format": "password", "minItems": 0})", R"({"pattern": "^a$", "format": "phone"})"}) {
    expect_schema(schema, {R"("a")"}, {});
  }
}

TEST(Mistakes, OtherDialectsAreUsed) {
  expect_schema(R"({"properties": {"a": {"type": "object", "required": true}, "b": {"required": false}}})",
                {R"({"a":{}})"}, {"{}"});
  expect_schema(R"({"type": "string", "nullable": true})", {"null", R"("a")"}, {"1"});
  expect_schema(R"({"$schema": "http://json-schema.org/draft-07/schema#", "type": "string", "nullable": true})", {},
                {"null"});
  const std::vector<Texts> formats = {
      {"url", "https://example.com/a", "a b"},
      {"dateTime", "2024-02-29T00:00:00Z", "today"},
      {"byte", "YQ==", "YQ="},
      {"uuid4", "123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"}};
  for (const Texts& row : formats) {
    expect_tidied(R"({"format": ")" + row[0] + "\"}", {'"' + row[1] + '"'}, {'"' + row[2] + '"'});
  }
  expect_tidied(R"({"type": "string", "contentEncoding": "base64"})", {R"("YQ==")"}, {R"("a")"});
  expect_schema(R"({"not": {"type": "string", "format": "url"}})", {"1"}, {R"("a b")"});
}

}  // namespace
}  // namespace dunnock::test
