#include "base/utf8.h"

#include <fmt/core.h>
#include <utf8cpp/utf8.h>

#include <iterator>

namespace dunnock::base {

void append_utf8(std::string& text, char32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) code = replacement_character;
  utf8::unchecked::append(code, std::back_inserter(text));
}

std::string encode_utf8(char32_t code) {
  std::string text;
  append_utf8(text, code);
  return text;
}

std::size_t valid_utf8_prefix(std::string_view text) {
  std::size_t end = 0;
  while (end < text.size()) {
    const Utf8Char next = decode_utf8(text.substr(end));
    if (next.status != Utf8Status::valid) break;
    end += next.length;
  }
  return end;
}

std::string repair_utf8(std::string_view text) {
  std::string repaired;
  while (true) {
    const std::size_t valid = valid_utf8_prefix(text);
    repaired += text.substr(0, valid);
    text.remove_prefix(valid);
    if (text.empty()) return repaired;
    repaired += replacement_utf8;
    text.remove_prefix(decode_utf8(text).length);
  }
}

std::string printable(std::string_view text, std::size_t limit) {
  std::string shown;
  while (!text.empty() && shown.size() < limit) {
    const Utf8Char next = decode_utf8(text);
    text.remove_prefix(next.length);
    if (next.code == '\n') {
      shown += "\\n";
    } else if (next.code < 0x20 || (next.code >= 0x7F && next.code < 0xA0)) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned>(next.code));
    } else {
      append_utf8(shown, next.code);
    }
  }
  return text.empty() ? shown : shown + "...";
}

}  // namespace dunnock::base
