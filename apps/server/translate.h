#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/json_writer.h"
#include "dunnock/chat.h"
#include "fields.h"

// What the translators of several protocols have in common.
namespace dunnock::server {

using Words = std::initializer_list<std::string_view>;

inline constexpr std::string_view event_stream = "text/event-stream";
inline constexpr std::string_view any_json_object = R"({"type": "object"})";

/// Throws for a member that is not `known`, unless it is null, false or an empty list.
void check_keys(const base::Json& object, Words known);

/// The string, which must be one of `words`.
std::string_view one_of(const base::Json& value, Words words);

/// Refuses a tool, an item or a part by the name of its type. `supported` reads on from "only".
[[noreturn]] void refuse_type(const base::Json& item, std::string_view supported);

/// A string, a part of text, or a list of such parts.
std::string read_text(const base::Json& content);

/// A file in base64, alone or as a `data:` URL.
Media read_media(const base::Json& file);

/// As `read_text`, but a part may also be a picture or a sound, in the shape of Responses or of Anthropic.
void append_content(const base::Json& content, Message& message);

/// Gives the tools to the table of options, against which `tool_choice` is checked.
void set_tools(Fields& fields, std::span<const Tool> tools);

/// Throws for a tool that only code in a hosted container may call.
void check_callers(const base::Json& tool);

/// 128 bits from a cryptographic generator, in hex.
std::string random_id();

/// An open object with that `type`.
base::JsonWriter typed(std::string_view type);

/// A server-sent event without a name.
inline std::string event(std::string_view data) { return "data: " + std::string(data) + "\n\n"; }

/// A server-sent event, whose name is repeated as the `type` of its data. `members` adds the rest.
template <class Members>
std::string typed_event(std::string_view type, const Members& members) {
  base::JsonWriter data = typed(type);
  members(data);
  return "event: " + std::string(type) + "\ndata: " + data.end_object().text() + "\n\n";
}

/// JSON text: the string, or null if it is empty.
std::string text_or_null(std::string_view text);

}  // namespace dunnock::server
