// {"name": NAME, "arguments": {...}}, which several families of models write between their own markers.

#include <algorithm>

#include "chat/tools/call_grammar.h"
#include "chat/tools/cursor.h"
#include "constraint/schema/scalars.h"

namespace dunnock::chat {
namespace {

using base::Json;

/// One object or list, with the control characters in its strings escaped. It gives up at the first byte that JSON
/// cannot have there.
std::string take_json(Cursor& in) {
  constexpr std::string_view between_strings = " \t\r\n,:+-.0123456789Eaeflnrstu";
  in.take_while_in(spaces);
  std::string text;
  std::size_t depth = 0;
  bool in_string = false;
  bool escaped = false;
  // A string with a line break may lack its closing quote, and then the next call may start after that break.
  std::size_t after_break = 0;
  do {
    if (in.rest().empty()) throw NoCall(true, after_break);
    const char byte = in.take(1)[0];
    const bool is_raw = in_string && !escaped && static_cast<unsigned char>(byte) < ' ';
    if (in_string) {
      if (byte == '\n') after_break = std::max(after_break, in.rest().size());
      in_string = escaped || byte != '"';
      escaped = !escaped && byte == '\\';
    } else if (byte == '{' || byte == '[') {
      ++depth;
    } else if (depth > 0 && (byte == '}' || byte == ']')) {
      --depth;
    } else if (depth > 0 && byte == '"') {
      in_string = true;
    } else if (depth == 0 || between_strings.find(byte) == std::string_view::npos) {
      throw NoCall(false, std::max(after_break, in.rest().size()));
    }
    if (is_raw) {
      text += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      text += byte;
    }
  } while (depth > 0);
  return text;
}

/// Models mix up the spellings of each other's forms.
void add_call(const Json& json, CallTexts& calls) {
  const auto wrapped = json.get("function");
  const Json function = wrapped && wrapped->is_object() ? *wrapped : json;
  const std::string_view name = function.at("name").as_string();
  if (name.empty()) function.reject("the name is empty");
  base::JsonWriter& out = begin_call(calls, name);
  if (const auto arguments = function.get(function.contains("arguments") ? "arguments" : "parameters")) {
    out.raw(arguments->is_string() ? arguments->as<std::string>() : arguments->dump());
  }
  calls.back().is_whole = true;
}

/// The grammar puts the name before the arguments, so those can be passed on as they come.
void read_in_order(Cursor& in, CallTexts& calls) {
  in.expect("{");
  for (bool is_name = false; !is_name; in.expect(",")) {
    is_name = read_string(in) == "name";
    in.expect(":");
    const auto value = read_string(in);
    if (!value || value->empty()) throw NoCall();
    if (is_name) begin_call(calls, *value);
  }
  read_string(in);
  in.expect(":");
  read_value(in, calls.back().arguments);
  in.expect("}");
  calls.back().is_whole = true;
}

void read(Cursor& in, const ReplyFormat& reply, CallTexts& calls) {
  if (in.is_enforced()) {
    in.accept("[") ? in.items_until("]", [&] { read_in_order(in, calls); }) : read_in_order(in, calls);
    return;
  }
  const Json json = Json::parse(take_json(in), {.lone_surrogates = true});
  // Without a marker, only its exact form tells a call from a JSON answer that has a name.
  const bool exact = reply.calls_or_text && reply.tools == ToolFormat::llama3;
  if (exact && !(json.is_object() && json.size() == 2 && json.at("parameters").is_object())) throw NoCall();
  if (json.is_array()) {
    for (const Json& item : json.items()) add_call(item, calls);
  } else {
    add_call(json, calls);
  }
}

constexpr std::string_view usual_key = "arguments";
constexpr std::string_view llama_key = "parameters";

template <const std::string_view& Key>
std::string write(std::string_view name, const Json& arguments) {
  return fmt::format(R"({{"name": {}, "{}": {}}})", base::json_quote(name), Key, spaced_json(arguments));
}

template <const std::string_view& Key>
void add_rules(CallGrammar& call) {
  const constraint::Punctuation& marks = call.json_punctuation();
  const auto quoted = [&](std::string_view text) { return quoted_literal(call.pool, text); };
  call.append({marks.object.open, quoted("name"), marks.colon, quoted(call.tool.name), marks.comma});
  call.append({quoted(Key), marks.colon});
  call.append_json_arguments();
  call.append({marks.object.close});
}

template <const std::string_view& Key>
constexpr Notation in_json(Notation markers) {
  markers.is_json = true;
  markers.read = read;
  markers.write = write<Key>;
  markers.add_rules = add_rules<Key>;
  return markers;
}

}  // namespace

const Notation hermes =
    in_json<usual_key>({.format = ToolFormat::hermes, .open = "<tool_call>", .close = "</tool_call>", .padding = "\n"});
const Notation llama3 = in_json<llama_key>({.format = ToolFormat::llama3});
const Notation mistral = in_json<usual_key>({.format = ToolFormat::mistral, .open = "[TOOL_CALLS]", .list = true});
const Notation granite = in_json<usual_key>({.format = ToolFormat::granite, .open = "<|tool_call|>", .list = true});

}  // namespace dunnock::chat
