// <tool_call><function=NAME><parameter=KEY>VALUE</parameter></function></tool_call>, on several lines.
// A string has no quotes, so only the tool's schema tells it from another value.

#include <algorithm>
#include <cmath>
#include <optional>

#include "chat/messages.h"
#include "chat/tools/call_grammar.h"
#include "chat/tools/cursor.h"

namespace dunnock::chat {
namespace {

using base::Json;

constexpr Frame frame = {"\n<function=", ">\n", "<parameter=", ">\n", "\n</parameter>\n", "", "</function>\n"};
constexpr std::string_view parameter_end = "</parameter>";
constexpr std::string_view function_end = "</function>";
/// The strings in which `ends_value` would find an end.
constexpr std::string_view ends_early =
    R"(([\s\S]*\n)?</parameter>[\s\S]*|[\s\S]*</parameter>[ \t\r\n]*(<parameter=|</function>)[\s\S]*)";

/// A set of JSON types, one bit each.
using Types = unsigned;
constexpr Types null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
constexpr Types number = integer | fraction;
constexpr Types any_type = 127;

struct TypeInfo {
  Types type;
  std::string_view name;
  std::string_view looks = {};  ///< A pattern for the texts that are read as this type.
};

constexpr TypeInfo type_table[] = {{null, "null", "null|None"},
                                   {boolean, "boolean", "[Tt]rue|[Ff]alse"},
                                   {integer, "integer"},
                                   {number, "number", R"(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)"},
                                   {string, "string"},
                                   {array, "array", R"(\[[\s\S]*)"},
                                   {object, "object", R"(\{[\s\S]*)"}};

Types type_named(const Json& name) {
  for (const TypeInfo& info : type_table) {
    if (name.is_string() && name.as_string() == info.name) return info.type;
  }
  return any_type;
}

Types type_of(const Json& value) {
  if (value.is_number()) return std::trunc(value.as_double()) == value.as_double() ? integer : fraction;
  if (value.is_string()) return string;
  if (value.is_bool()) return boolean;
  if (value.is_null()) return null;
  return value.is_array() ? array : object;
}

/// The union over the items of the list `keyword`, or any type without one.
template <class Function>
Types any_item(const Json& schema, std::string_view keyword, const Function& types_of) {
  const auto list = schema.find(keyword);
  if (!list || !list->is_array()) return any_type;
  Types found = 0;
  for (const Json& item : list->items()) found |= types_of(item);
  return found;
}

Types own_types(const Json& schema) {
  Types found = any_item(schema, "type", type_named) & any_item(schema, "enum", type_of);
  if (const auto type = schema.find("type")) found &= type_named(*type);
  if (const auto constant = schema.find("const")) found &= type_of(*constant);
  return found;
}

/// Null unless the reference is a plain path of keys.
Json resolve(Json place, const Json& reference) {
  if (!reference.is_string() || !reference.as_string().starts_with("#/")) return {};
  for (std::string_view path = reference.as_string().substr(1); !path.empty();) {
    const std::size_t end = std::min(path.find('/', 1), path.size());
    place = place.is_object() ? place.find(path.substr(1, end - 1)).value_or(Json()) : Json();
    path.remove_prefix(end);
  }
  return place;
}

/// Finds the types that a schema may allow: never too few, but maybe too many. It takes any schema, also one that
/// cannot be enforced.
struct TypeSearch {
  Json root;
  int visits_left = 500;  ///< References may form a cycle.

  /// Of the value that `schema` describes, or of its member `key`.
  Types within(const Json& schema, std::optional<std::string_view> key) {
    if (schema.is_bool() && !schema.as_bool()) return 0;
    if (!schema.is_object() || visits_left == 0) return any_type;
    --visits_left;
    const auto visit = [&](const Json& part) { return within(part, key); };
    if (const auto reference = schema.find("$ref")) {
      // Older drafts ignore the keywords beside a reference.
      if (const Types of_target = visit(resolve(root, *reference)); of_target != any_type) return of_target;
    }
    Types found = key ? of_member(schema, *key) : own_types(schema);
    found &= any_item(schema, "anyOf", visit);
    found &= any_item(schema, "oneOf", visit);
    if (const auto parts = schema.find("allOf"); parts && parts->is_array()) {
      for (const Json& part : parts->items()) found &= visit(part);
    }
    return found;
  }

  Types of_member(const Json& schema, std::string_view key) {
    const auto properties = schema.find("properties");
    auto member = properties && properties->is_object() ? properties->find(key) : std::nullopt;
    if (!member && !schema.contains("patternProperties")) member = schema.find("additionalProperties");
    return member ? within(*member, {}) : any_type;
  }
};

/// Whether the closing tag that has just been taken ends a value. Within a line it may be a part of the text.
bool ends_value(Cursor after, bool starts_line) {
  return starts_line || after.accept(frame.before_key) || after.accept(function_end);
}

/// Whether a value that starts with `byte` can only be a string.
bool starts_string(char byte, Types allowed) {
  if (byte == '[' || byte == '{') return (allowed & (byte == '[' ? array : object)) == 0;
  return byte == '"' || byte == '\'' || byte == '<' || is_space(byte);
}

/// A parameter's value and closing tag, if the value is no string and of a type that may stand here.
std::optional<Json> read_literal(Cursor& ahead, Types allowed) {
  if (allowed == string) return {};
  // Where the text could be a string, even a space makes it one.
  const bool strict = (allowed & string) != 0;
  try {
    if (strict && starts_string(Cursor(ahead).take(1)[0], allowed)) return {};
    base::JsonWriter out;
    read_value(ahead, out);
    const bool starts_line = ahead.accept_here("\n");
    if (!(strict ? ahead.accept_here(parameter_end) : ahead.accept(parameter_end))) return {};
    if (!ends_value(ahead, starts_line)) return {};
    Json value = Json::parse(out.text());
    if (strict && (type_of(value) & allowed) == 0) return {};
    return value;
  } catch (const NoCall& fault) {
    if (fault.ran_out && !ahead.is_whole()) throw;
    return {};
  } catch (const Error&) {
    return {};
  }
}

/// A string and its closing tag. A line break before that tag is no part of the string.
void read_bare_string(Cursor& in, std::string& text) {
  while (true) {
    try {
      in.take_until(parameter_end, text);
    } catch (const NoCall&) {
      if (text.ends_with('\n')) text.pop_back();
      throw;
    }
    const bool after_break = text.ends_with('\n');
    if (after_break) text.pop_back();
    if (ends_value(in, after_break || text.empty())) return;
    text += parameter_end;
  }
}

void read(Cursor& in, const ReplyFormat& reply, CallTexts& calls) {
  in.expect("<function=");
  const std::string_view name = in.name();
  in.expect(">");
  const auto tool = std::ranges::find(reply.declared, name, &Tool::name);
  const Json schema = tool == reply.declared.end() ? Json() : parse_parameters(*tool);
  base::JsonWriter& arguments = begin_call(calls, name).begin_object();
  // A string may look like the start of another value up to the end of the text, and so may the next.
  std::ptrdiff_t spare_bytes = 16 * std::ssize(in.rest());
  while (!in.accept(function_end)) {
    in.expect(frame.before_key);
    const std::string_view key = in.name();
    in.expect(">");
    in.accept_here("\n");
    arguments.key(key);
    // A schema that allows nothing here says nothing about the type either.
    const Types allowed = TypeSearch{schema}.within(schema, key);
    Cursor ahead = in;
    if (in.is_enforced() && allowed != 0 && (allowed & string) == 0) {
      read_value(in, arguments);
      in.expect(parameter_end);
    } else if (const auto literal = read_literal(ahead, allowed == 0 ? any_type : allowed)) {
      arguments.raw(literal->dump());
      in = ahead;
    } else {
      spare_bytes -= std::ssize(in.rest()) - std::ssize(ahead.rest());
      if (spare_bytes < 0) throw NoCall();
      write_string(in, arguments, [&](std::string& text) { read_bare_string(in, text); });
    }
  }
  arguments.end_object();
  calls.back().is_whole = true;
}

std::string write(std::string_view name, const Json& arguments) {
  const auto bare = [](const Json& value) { return value.is_string() ? value.as<std::string>() : python_value(value); };
  return fmt::format("{}{}{}{}", frame.before_name, name, frame.after_name, write_members(frame, arguments, bare));
}

void add_rules(CallGrammar& call) {
  const Json schema = parse_parameters(call.tool);
  call.append_call(frame, [&](const constraint::StringShape& shape, std::optional<std::string_view> key) {
    // A string must not look like a value of another type that is allowed here.
    const Types allowed = key ? TypeSearch{schema}.within(schema, key) : any_type;
    std::vector<Regex> lookalikes = {whole_match(call.pool, ends_early)};
    for (const TypeInfo& info : type_table) {
      if ((allowed & info.type) != 0 && !info.looks.empty()) lookalikes.push_back(whole_match(call.pool, info.looks));
    }
    return call.framed("", call.verbatim(shape, call.pool.any_of(lookalikes)), "");
  });
}

}  // namespace

const Notation qwen_xml = {.format = ToolFormat::qwen_xml,
                           .open = "<tool_call>",
                           .close = "</tool_call>",
                           .read = read,
                           .write = write,
                           .add_rules = add_rules};

}  // namespace dunnock::chat
