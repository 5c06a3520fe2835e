// [TOOL_CALLS]NAME[ARGS]{"KEY": "VALUE"}

#include "chat/tools/call_grammar.h"
#include "chat/tools/cursor.h"

namespace dunnock::chat {
namespace {

constexpr std::string_view id_marker = "[CALL_ID]";
constexpr std::string_view arguments_marker = "[ARGS]";

void read(Cursor& in, const ReplyFormat& /*reply*/, CallTexts& calls) {
  const std::string_view name = in.name();
  if (in.accept(id_marker)) in.name();
  in.expect(arguments_marker);
  read_value(in, begin_call(calls, name));
  calls.back().is_whole = true;
}

std::string write(std::string_view name, const base::Json& arguments) {
  return fmt::format("{}{}{}", name, arguments_marker, spaced_json(arguments));
}

void add_rules(CallGrammar& call) {
  const Regex id = call.framed(id_marker, whole_match(call.pool, "[0-9A-Za-z]{9}"), "");
  call.append(
      {call.framed("", call.bare_name(call.tool.name), ""), call.pool.optional(id), call.text(arguments_marker)});
  call.append_json_arguments();
}

}  // namespace

const Notation mistral_args = {.format = ToolFormat::mistral_args,
                               .open = "[TOOL_CALLS]",
                               .inner = {id_marker, arguments_marker},
                               .read = read,
                               .write = write,
                               .add_rules = add_rules};

}  // namespace dunnock::chat
