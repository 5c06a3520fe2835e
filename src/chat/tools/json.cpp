// {"name": NAME, "arguments": {...}}, which several families of models write between their own markers.

#include "chat/tools/call_grammar.h"
#include "chat/tools/cursor.h"
#include "constraint/schema/scalars.h"

namespace dunnock::chat {
namespace {

using base::Json;

/// One object or list. It gives up at the first byte that JSON cannot have there.
std::string_view take_json(Cursor& in) {
  constexpr std::string_view between_strings = " \t\r\n,:+-.0123456789Eaeflnrstu";
  in.take_while_in(spaces);
  const std::string_view text = in.rest();
  std::size_t depth = 0;
  bool in_string = false;
  bool escaped = false;
  do {
    const char byte = in.take(1)[0];
    if (in_string && byte != '\n') {
      in_string = escaped || byte != '"';
      escaped = !escaped && byte == '\\';
    } else if (byte == '{' || byte == '[') {
      ++depth;
    } else if (depth > 0 && (byte == '}' || byte == ']')) {
      --depth;
    } else if (depth > 0 && byte == '"') {
      in_string = true;
    } else if (depth == 0 || in_string || between_strings.find(byte) == std::string_view::npos) {
      throw NoCall(false, in.rest().size());
    }
  } while (depth > 0);
  return text.substr(0, text.size() - in.rest().size());
}

/// Models mix up the spellings of each other's forms.
ToolCall call_of(const Json& json) {
  const auto wrapped = json.get("function");
  const Json function = wrapped && wrapped->is_object() ? *wrapped : json;
  const std::string_view name = function.at("name").as_string();
  if (name.empty()) function.reject("the name is empty");
  const auto arguments = function.get(function.contains("arguments") ? "arguments" : "parameters");
  if (!arguments) return make_call(name, "{}");
  return make_call(name, arguments->is_string() ? arguments->as<std::string>() : arguments->dump());
}

std::vector<ToolCall> read(Cursor& in, const ReplyFormat& reply) {
  const Json json = Json::parse(take_json(in));
  // Without a marker, only its exact form tells a call from a JSON answer that has a name.
  const bool exact = reply.calls_or_text && reply.tools == ToolFormat::llama3;
  if (exact && !(json.is_object() && json.size() == 2 && json.at("parameters").is_object())) throw NoCall();
  if (!json.is_array()) return {call_of(json)};
  std::vector<ToolCall> calls;
  for (const Json& item : json.items()) calls.push_back(call_of(item));
  return calls;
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
  if (call.notation.list) call.append({marks.array.open});
  call.append({marks.object.open, quoted("name"), marks.colon, quoted(call.tool.name), marks.comma});
  call.append({quoted(Key), marks.colon});
  call.append_json_arguments();
  call.append({marks.object.close});
  if (call.notation.list) call.append({marks.array.close});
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
