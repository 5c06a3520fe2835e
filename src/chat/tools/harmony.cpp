// to=functions.NAME<|message|>{"KEY": "VALUE"}
//
// A call is a message with a recipient. The rest of its header is dealt with in chat/channels.

#include "chat/channels/markers.h"
#include "chat/tools/call_grammar.h"
#include "chat/tools/cursor.h"

namespace dunnock::chat {
namespace {

void read(Cursor& in, const ReplyFormat& /*reply*/, CallTexts& calls) {
  const std::string_view name = in.name();
  in.expect(channels::message);
  read_value(in, begin_call(calls, name));
  calls.back().is_whole = true;
}

std::string write(std::string_view name, const base::Json& arguments) {
  return fmt::format("{}{}{}", name, channels::message, spaced_json(arguments));
}

void add_rules(CallGrammar& call) {
  // In a header, a space ends the recipient.
  call.append({call.framed("", call.bare_name(call.tool.name, std::string(name_ends) + ' '), channels::message)});
  call.append_json_arguments();
}

}  // namespace

const Notation harmony = {.format = ToolFormat::harmony,
                          .open = "to=functions.",
                          .inner = {channels::message},
                          .read = read,
                          .write = write,
                          .add_rules = add_rules};

}  // namespace dunnock::chat
