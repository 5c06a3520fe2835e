#include "chat/call_reader.h"

#include <algorithm>
#include <charconv>
#include <exception>
#include <optional>
#include <string>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "chat/argument_kinds.h"
#include "chat/markers.h"
#include "chat/messages.h"

namespace dunnock::chat {
namespace {

using base::Json;
using base::JsonWriter;

constexpr std::size_t npos = std::string_view::npos;
constexpr int max_depth = 100;

class NoCall : public std::exception {
 public:
  explicit NoCall(bool ran_out) : ran_out_(ran_out) {}

  bool ran_out() const { return ran_out_; }

 private:
  bool ran_out_;
};

/// The text that is left. Each step throws NoCall if it does not fit, or if the text ends too soon to tell.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  std::size_t left() const { return rest_.size(); }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    if (taken.size() < count) throw NoCall(true);
    return taken;
  }

  std::string_view take_while_in(std::string_view bytes) { return take(rest_.find_first_not_of(bytes)); }

  std::string_view take_until(std::string_view end) {
    const std::string_view taken = take(rest_.find(end));
    take(end.size());
    return taken;
  }

  bool accept_here(std::string_view text) {
    if (rest_.size() < text.size() && text.starts_with(rest_)) throw NoCall(true);
    if (!rest_.starts_with(text)) return false;
    take(text.size());
    return true;
  }

  bool accept(std::string_view text) {
    take_while_in(spaces);
    return accept_here(text);
  }

  void expect(std::string_view text) {
    if (!accept(text)) throw NoCall(false);
  }

  /// Empty if there is none.
  std::string_view take_name(std::string_view ends) {
    take_while_in(spaces);
    const std::string_view name = take(rest_.find_first_of(ends));
    return name.substr(0, name.find_last_not_of(' ') + 1);
  }

  std::string_view name(std::string_view ends = name_ends) {
    const std::string_view found = take_name(ends);
    if (found.empty()) throw NoCall(false);
    return found;
  }

  /// Calls `read` for each item of a list with commas, and takes its closing bracket.
  template <class Read>
  void items_until(std::string_view close, const Read& read) {
    while (!accept(close)) {
      read();
      if (accept(close)) return;
      expect(",");
    }
  }

 private:
  std::string_view rest_;
};

char32_t read_hex(Cursor& in, std::size_t digits) {
  const std::string_view text = in.take(digits);
  std::uint32_t code = 0;
  if (std::from_chars(text.data(), text.data() + digits, code, 16).ptr != text.data() + digits) throw NoCall(false);
  return code;
}

/// After a backslash. As in Python, one that starts no escape stands for itself.
void read_escape(Cursor& in, std::string& text) {
  constexpr std::string_view letters = "\\\"'/bfnrt";
  constexpr std::string_view meanings = "\\\"'/\b\f\n\r\t";
  const char letter = in.take(1)[0];
  if (const std::size_t index = letters.find(letter); index != npos) {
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

/// After the opening quote. A quote ends the string only where `ends` agrees, given what follows.
template <class Ends>
std::string read_quoted(Cursor& in, char quote, const Ends& ends) {
  std::string text;
  for (char byte = in.take(1)[0]; byte != quote || !ends(in); byte = in.take(1)[0]) {
    if (byte == '\\') {
      read_escape(in, text);
    } else {
      text += byte;
    }
  }
  return text;
}

std::optional<std::string> read_string(Cursor& in) {
  if (in.accept(gemma_quote)) return std::string(in.take_until(gemma_quote));
  for (const std::string_view quote : {"\"", "'"}) {
    if (in.accept(quote)) return read_quoted(in, quote[0], [](Cursor) { return true; });
  }
  return {};
}

std::string_view read_word(Cursor& in) {
  const std::string_view word = in.take_while_in("+-.0123456789EFNTaeflnorstu");
  if (word == "true" || word == "True") return "true";
  if (word == "false" || word == "False") return "false";
  if (word == "null" || word == "None") return "null";
  if (word.empty()) throw NoCall(false);
  return word;  // A number, or else the JSON's parser will refuse it.
}

/// A value as JSON, Python or Gemma 4 writes it. Templates mix these.
void read_value(Cursor& in, JsonWriter& out, int depth = 0) {
  if (depth > max_depth) throw NoCall(false);
  if (const auto text = read_string(in)) {
    out.value(*text);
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

ToolCall make_call(std::string_view name, const JsonWriter& arguments) {
  ToolCall call{.name = std::string(name), .arguments = arguments.text()};
  call.arguments = parse_arguments(call).dump();
  return call;
}

ToolCall read_arguments_of(std::string_view name, Cursor& in) {
  JsonWriter arguments;
  read_value(in, arguments);
  return make_call(name, arguments);
}

/// Whether the next argument or the end of the call follows.
bool ends_argument(Cursor in) {
  const bool closes = in.accept(")");
  if (closes && in.accept("]")) return true;
  if (!in.accept(",")) return false;
  return in.take_name(name_ends).empty() ? in.accept(closes ? "]" : ")") : in.accept(closes ? "(" : "=");
}

std::vector<ToolCall> read_python(Cursor& in) {
  std::vector<ToolCall> calls;
  in.expect("[");
  in.items_until("]", [&] {
    const std::string_view name = in.name();
    in.expect("(");
    JsonWriter arguments;
    arguments.begin_object();
    in.items_until(")", [&] {
      arguments.key(in.name());
      in.expect("=");
      // LFM2.5's templates do not escape the quotes within a string.
      if (const bool single = in.accept("'"); single || in.accept("\"")) {
        arguments.value(read_quoted(in, single ? '\'' : '"', ends_argument));
      } else {
        read_value(in, arguments);
      }
    });
    calls.push_back(make_call(name, arguments.end_object()));
  });
  return calls;
}

/// A parameter's value and closing tag, if the value is no string and of a kind that may stand here.
std::optional<Json> read_xml_literal(Cursor& ahead, Kinds allowed, bool is_whole) {
  if (allowed == kinds::string) return {};
  // Where the text could be a string, even a space makes it one.
  const bool strict = (allowed & kinds::string) != 0;
  try {
    if (strict && !ahead.take_while_in(spaces).empty()) return {};
    JsonWriter out;
    read_value(ahead, out);
    ahead.accept_here("\n");
    if (!(strict ? ahead.accept_here(parameter_end) : ahead.accept(parameter_end))) return {};
    Json value = Json::parse(out.text());
    if (strict && (value.is_string() || (kind_of(value) & allowed) == 0)) return {};
    return value;
  } catch (const NoCall& fault) {
    if (fault.ran_out() && !is_whole) throw;
    return {};
  } catch (const Error&) {
    return {};
  }
}

ToolCall read_xml(Cursor& in, std::span<const Tool> tools, bool is_whole) {
  in.expect("<function=");
  const std::string_view name = in.name();
  in.expect(">");
  const auto tool = std::find_if(tools.begin(), tools.end(), [&](const Tool& one) { return one.name == name; });
  const Json schema = tool == tools.end() ? Json() : parse_parameters(*tool);
  JsonWriter arguments;
  arguments.begin_object();
  // A string may look like the start of another value up to the end of the text, and so may the next.
  std::ptrdiff_t spare_bytes = 16 * static_cast<std::ptrdiff_t>(in.left());
  while (!in.accept("</function>")) {
    in.expect("<parameter=");
    const std::string_view key = in.name();
    in.expect(">");
    in.accept_here("\n");
    arguments.key(key);
    // A schema that allows nothing here says nothing about the kind either.
    const Kinds allowed = argument_kinds(schema, key);
    Cursor ahead = in;
    if (const auto literal = read_xml_literal(ahead, allowed == 0 ? kinds::all : allowed, is_whole)) {
      arguments.raw(literal->dump());
      in = ahead;
    } else {
      spare_bytes -= static_cast<std::ptrdiff_t>(in.left() - ahead.left());
      if (spare_bytes < 0) throw NoCall(false);
      const std::string_view text = in.take_until(parameter_end);
      arguments.value(text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0)));
    }
  }
  return make_call(name, arguments.end_object());
}

std::vector<ToolCall> read_calls(Notation notation, Cursor& in, std::span<const Tool> tools, bool is_whole) {
  if (notation == Notation::python) return read_python(in);
  if (notation == Notation::xml) return {read_xml(in, tools, is_whole)};
  if (notation == Notation::gemma) in.expect("call:");
  const std::string_view name = in.name();
  if (notation == Notation::named_json) {
    if (in.accept(call_id_marker)) in.name();
    in.expect(arguments_marker);
  }
  return {read_arguments_of(name, in)};
}

/// Throws if `json` is not a call. Models mix up the spellings of each other's forms.
ToolCall read_one_call(const Json& json) {
  const auto wrapped = json.get("function");
  const Json function = wrapped && wrapped->is_object() ? *wrapped : json;
  ToolCall call{.name = function.at("name").as<std::string>()};
  if (call.name.empty()) function.reject("the name is empty");
  if (const auto arguments = function.get(function.contains("arguments") ? "arguments" : "parameters")) {
    call.arguments = arguments->is_string() ? arguments->as<std::string>() : arguments->dump();
    call.arguments = parse_arguments(call).dump();
  }
  return call;
}

}  // namespace

std::vector<ToolCall> read_json_calls(std::string_view text, bool exact) {
  try {
    const Json json = Json::parse(text);
    if (exact && !(json.is_object() && json.size() == 2 && json.at("parameters").is_object())) return {};
    if (!json.is_array()) return {read_one_call(json)};
    std::vector<ToolCall> calls;
    for (const Json& item : json.items()) calls.push_back(read_one_call(item));
    return calls;
  } catch (const Error&) {
    return {};
  }
}

CallsRead read_calls_in(Notation notation, std::string_view text, std::span<const Tool> tools, bool is_whole) {
  Cursor in(text);
  try {
    std::vector<ToolCall> calls = read_calls(notation, in, tools, is_whole);
    return {.calls = std::move(calls), .length = text.size() - in.left()};
  } catch (const NoCall& fault) {
    return {.may_go_on = fault.ran_out() && !is_whole};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace dunnock::chat
