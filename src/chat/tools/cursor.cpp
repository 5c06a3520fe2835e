#include "chat/tools/cursor.h"

#include <cstdint>
#include <optional>

#include "base/ascii.h"
#include "base/utf8.h"

namespace dunnock::chat {
namespace {

constexpr int max_depth = 100;

char32_t read_hex(Cursor& in, std::size_t digits) {
  const auto code = base::parse_integer<std::uint32_t>(in.take(digits), 16);
  if (!code) throw NoCall();
  return *code;
}

/// After a backslash. As in Python, one that starts no escape stands for itself.
void read_escape(Cursor& in, std::string& text) {
  constexpr std::string_view letters = "\\\"'/bfnrt";
  constexpr std::string_view meanings = "\\\"'/\b\f\n\r\t";
  const char letter = in.take(1)[0];
  if (const std::size_t index = letters.find(letter); index != std::string_view::npos) {
    text += meanings[index];
  } else if (letter == 'x' || letter == 'U') {
    base::append_utf8(text, read_hex(in, letter == 'x' ? 2 : 8));
  } else if (letter == 'u') {
    char32_t code = read_hex(in, 4);
    if (code >> 10 == 0xD800 >> 10 && in.accept_here("\\u"))
      code = 0x10000 + ((code & 0x3FF) << 10) + (read_hex(in, 4) & 0x3FF);
    base::append_utf8(text, code);
  } else {
    text += {'\\', letter};
  }
}

/// Takes the quote that opens a string. Empty if there is none.
std::string_view take_quote(Cursor& in) {
  for (const std::string_view quote : {gemma_quote, std::string_view("\""), std::string_view("'")}) {
    if (in.accept(quote)) return quote;
  }
  return {};
}

void read_after_quote(Cursor& in, std::string_view quote, std::string& text) {
  quote == gemma_quote ? in.take_until(quote, text) : read_quoted(in, quote[0], text);
}

std::string_view read_word(Cursor& in) {
  const std::string_view word = in.take_while_in("+-.0123456789EFNTaeflnorstu");
  if (word == "true" || word == "True") return "true";
  if (word == "false" || word == "False") return "false";
  if (word == "null" || word == "None") return "null";
  if (word.empty()) throw NoCall();
  return word;  // A number, or else the JSON's parser will refuse it.
}

}  // namespace

void write_string(const Cursor& in, base::JsonWriter& out, const std::function<void(std::string&)>& read) {
  std::string text;
  try {
    read(text);
  } catch (const NoCall&) {
    if (!in.is_enforced()) throw;
    const std::string quoted = base::json_quote(std::string_view(text).substr(0, base::valid_utf8_prefix(text)));
    out.raw(std::string_view(quoted).substr(0, quoted.size() - 1));
    throw;
  }
  out.value(text);
}

void read_quoted(Cursor& in, char quote, std::string& text, bool (*ends)(Cursor)) {
  for (char byte = in.take(1)[0]; byte != quote || (ends != nullptr && !ends(in)); byte = in.take(1)[0]) {
    if (byte == '\\') {
      read_escape(in, text);
    } else {
      text += byte;
    }
  }
}

std::optional<std::string> read_string(Cursor& in) {
  const std::string_view quote = take_quote(in);
  if (quote.empty()) return {};
  std::string text;
  read_after_quote(in, quote, text);
  return text;
}

void read_value(Cursor& in, base::JsonWriter& out, int depth) {
  if (depth > max_depth) throw NoCall();
  if (const std::string_view quote = take_quote(in); !quote.empty()) {
    write_string(in, out, [&](std::string& text) { read_after_quote(in, quote, text); });
  } else if (in.accept("[")) {
    out.begin_array();
    in.items_until("]", [&] { read_value(in, out, depth + 1); });
    out.end_array();
  } else if (in.accept("{")) {
    out.begin_object();
    in.items_until("}", [&] {
      const auto quoted = read_string(in);
      out.key(quoted ? std::string_view(*quoted) : in.name(key_ends));
      in.expect(":");
      read_value(in, out, depth + 1);
    });
    out.end_object();
  } else {
    out.raw(read_word(in));
  }
}

}  // namespace dunnock::chat
