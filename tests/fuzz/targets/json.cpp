// Text decoding, then JSON: what is read must read back the same, and be found again by its key and its path.

#include "base/json.h"

#include <cmath>
#include <cstdint>

#include "base/json_writer.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "fuzz/fuzz.h"

namespace dunnock::fuzz {
namespace {

using base::Json;
using namespace std::string_literals;

void check_bytes(std::string_view bytes) {
  const std::string repaired = base::repair_utf8(bytes);
  require(base::is_valid_utf8(repaired), "repaired text is not UTF-8");
  require((repaired == bytes) == base::is_valid_utf8(bytes), "repairing changed good text, or kept bad text");
  const std::string shown = base::printable(bytes, 50);
  require(base::printable(shown) == shown, "printable text is not printable");
  try {
    require(Json::parse(base::json_quote(bytes)).as_string() == repaired, "a quoted string reads back differently");
  } catch (const Error& error) {
    require(false, error.what());
  }
}

void check_number(const Json& number) {
  const double value = number.as_double();
  if (std::isfinite(value)) {
    require(Json::parse(base::JsonWriter().value(value).text()).as_double() == value, "a number changed");
  }
  try {
    const double whole = value < 0 ? static_cast<double>(number.as_int()) : static_cast<double>(number.as_uint());
    require(whole == value, "an integer differs from its number");
  } catch (const Error&) {
    require(!number.is_integer(), "an integer cannot be read");
  }
}

/// `twin` is the same place in the document that was written and read again.
void check(const Json& value, const Json& twin) {
  require(value.kind() == twin.kind() && value.path() == twin.path(), "a value changed its kind or place");
  if (value.is_array()) {
    for (std::size_t i = 0; i < value.size(); ++i) check(value.at(i), twin.at(i));
  } else if (value.is_object()) {
    for (const auto& [key, member] : value.members()) {
      require(value.at(key).identity() == member.identity(), "a key finds another member");
      check(member, twin.at(key));
    }
  } else {
    require(value == twin || std::isnan(value.as_double()), "a value changed");
    if (value.is_number()) check_number(value);
  }
}

}  // namespace

std::vector<std::string> seeds() {
  return {
      R"({"b": true, "n": null, "s": "é\n\u0000\ud83d\ude00", "a/~": [1, -2, 2.5e3], "o": {"o": {}}, "b": [[]]})",
      R"({"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": 6, "g": 7, "h": 8, "i": 9, "a": {"j": 10}})",
      "[18446744073709551615, 18446744073709551616, -9223372036854775808, 9007199254740993, 1e30, -0, -0.0, 5e-324]",
      "\xEF\xBB\xBF[null, NaN, \"\\\"NaN\",\r\n-Infinity, Infinity]",
      "\xFF\xFE[\0\"\0\x3D\xD8\0\xDE\"\0\r\0\n\0]\0"s,
      "\xFE\xFF\0\"\0\xE9\0\""s,
      std::string(256, '[') + std::string(256, ']'),
  };
}

void run(std::string_view input) {
  check_bytes(input);
  base::reject_placeholder(input, "the input");
  const std::string text = base::decode_text(std::string(input), "the input");
  require(base::is_valid_utf8(text), "decoded text is not UTF-8");

  const Json value = Json::parse(text, {.non_finite = true});
  try {
    const std::string written = value.dump();
    const Json twin = Json::parse(written, {.non_finite = true});
    require(twin.dump() == written, "JSON is written differently the second time");
    require(value == twin || written.find("NaN") != std::string::npos, "JSON does not equal its copy");
    check(value, twin);
  } catch (const Error& error) {
    require(false, error.what());
  }
}

}  // namespace dunnock::fuzz
