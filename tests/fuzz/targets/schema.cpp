#include "base/json.h"
#include "constraint/schema/enforceable.h"
#include "constraint/schema/value_writer.h"
#include "fuzz/constraint_walk.h"

namespace dunnock::fuzz {
namespace {

bool is_json(std::string_view text) {
  try {
    base::Json::parse(text);
  } catch (const Error& error) {
    // JSON allows numbers that no double holds.
    return std::string_view(error.what()).find("overflow") != std::string_view::npos;
  }
  return true;
}

}  // namespace

std::vector<std::string> seeds() {
  return {
      "{}",
      R"({"name":"a","strict":true,"schema":{"properties":{"a":{"type":"integer","format":"uint8","nullable":true,"required":true}}}})",
      R"({"properties":{"a":{"minimum":1e30},"b":{"format":"url","x-note":1,"label":"b"}},"minProperties":2})",
      R"({"type":"object","properties":{"a":{"type":"integer"},"é":{"enum":["a b",1,null,[true],{"a":0.5}]}},"required":["a","b"]})",
      R"({"type":"array","items":{"type":"string","minLength":3,"maxLength":90,"pattern":"^[a-c]+\\d"},"minItems":2,"maxItems":9})",
      R"({"type":"number","exclusiveMinimum":-12.5,"maximum":1e9,"not":{"multipleOf":0.25}})",
      R"({"oneOf":[{"type":"integer","multipleOf":3},{"minimum":2},{"const":"a"},{"enum":[1e-7,"a","b"]}]})",
      R"({"type":"string","anyOf":[{"format":"date"},{"format":"email"},{"format":"ipv4"}],"not":{"pattern":"a$"}})",
      R"({"type":"object","patternProperties":{"^a":{"maxLength":2}},"propertyNames":{"maxLength":3},"additionalProperties":false})",
      R"({"type":"array","prefixItems":[{"type":"null"},true],"contains":{"type":"boolean"},"minContains":1,"maxContains":2})",
      R"({"type":"array","items":{"enum":[1,"a",false]},"uniqueItems":true})",
      R"({"type":"array","items":{"type":["string","integer"],"pattern":"^(a($|\\n))*$","maximum":2},"uniqueItems":true,"minItems":2})",
      R"({"type":"object","propertyNames":{"enum":["a","ab","é"]},"additionalProperties":{"const":0}})",
      R"({"oneOf":[{"type":"array","uniqueItems":true},{"not":{"$ref":"a"}}],"patternProperties":{"(":{}}})",
      R"({"type":"object","if":{"required":["a"]},"then":{"maxProperties":1},"else":{"minProperties":1}})",
      R"({"type":"object","dependentRequired":{"a":["b"]},"dependentSchemas":{"b":{"not":{"additionalProperties":{"type":"null"}}}}})",
      R"({"$id":"http://a/b/c","$ref":"../d#x","$defs":{"a":{"$id":"/d","$anchor":"x","type":"array","items":{"$ref":"b/c"}}}})",
      R"({"$schema":"draft-04","items":[{"$ref":"#/definitions/a%20~1"}],"additionalItems":false,"definitions":{"a /":{"minimum":1,"exclusiveMinimum":true}}})",
      R"({"type":["array","object"],"allOf":[{"unevaluatedItems":false},{"not":{"items":[{"const":1}],"properties":{"a":{"$ref":"#"}}}}]})"};
}

void run(std::string_view input) {
  const JsonSchemaOptions options = {.max_whitespace = input.size() % 2 == 0 ? 0 : 2, .tidy = input.size() % 3 != 0};
  const auto compile = [&](const std::string& schema) {
    const auto build = [&](constraint::Grammar& grammar) { return add_json_schema(grammar, schema, options); };
    for (const std::string& text : sentences_of(schema, true, build)) require(is_json(text), "a sentence is not JSON");
  };
  for (const std::string& line : constraint::enforceable_part(input, compile).left_out) {
    require(line.find('\n') == std::string::npos, "a note has several lines");
  }
}

}  // namespace dunnock::fuzz
