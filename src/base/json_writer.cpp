#include "base/json_writer.h"

#include <fmt/core.h>

#include <cmath>

#include "base/utf8.h"

namespace dunnock::base {

std::string json_quote(std::string_view text) {
  constexpr std::string_view escaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view letters = "\"\\bfnrt";
  std::string quoted = "\"";
  for (const char byte : repair_utf8(text)) {
    if (static_cast<unsigned char>(byte) >= 0x20 && byte != '"' && byte != '\\') {
      quoted += byte;
    } else if (const std::size_t index = escaped.find(byte); index != std::string_view::npos) {
      quoted += {'\\', letters[index]};
    } else {
      quoted += fmt::format("\\u{:04x}", int{byte});
    }
  }
  return quoted + '"';
}

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  text_ += ':';
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  if (!std::isfinite(number)) return null();
  std::string digits = fmt::format("{}", number);
  // Readers take "-0" for the integer 0.
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return raw(digits);
}

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (after_value_) text_ += ',';
  text_ += json;
  after_value_ = true;
  return *this;
}

JsonWriter& JsonWriter::open(char bracket) {
  raw({&bracket, 1});
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
  text_ += bracket;
  after_value_ = true;
  return *this;
}

}  // namespace dunnock::base
