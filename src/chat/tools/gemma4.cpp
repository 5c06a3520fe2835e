// <|tool_call>call:NAME{KEY:<|"|>VALUE<|"|>}<tool_call|>, with lists and objects in the same style at every depth.

#include "chat/tools/call_grammar.h"
#include "chat/tools/cursor.h"

namespace dunnock::chat {
namespace {

constexpr Frame frame = {.before_name = "call:",
                         .after_name = "{",
                         .after_key = ":",
                         .comma = ",",
                         .end = "}",
                         .sorted = true,
                         .nests = true};

void read(Cursor& in, const ReplyFormat& /*reply*/, CallTexts& calls) {
  in.expect(frame.before_name);
  const std::string_view name = in.name();
  read_value(in, begin_call(calls, name));
  calls.back().is_whole = true;
}

std::string write_value(const base::Json& value) {
  if (value.is_string()) return fmt::format("{0}{1}{0}", gemma_quote, value.as_string());
  if (value.is_object()) return "{" + write_members(frame, value, write_value);
  if (!value.is_array()) return value.dump();
  std::string items;
  for (const base::Json& item : value.items()) items += (items.empty() ? "" : ",") + write_value(item);
  return "[" + items + "]";
}

std::string write(std::string_view name, const base::Json& arguments) {
  return fmt::format("{}{}{}", frame.before_name, name, write_value(arguments));
}

void add_rules(CallGrammar& call) {
  const auto quoted = [&](const constraint::StringShape& shape, std::optional<std::string_view> /*key*/) {
    const Regex with_quote =
        call.pool.sequence({constraint::any_text, call.pool.literal(gemma_quote), constraint::any_text});
    return call.framed(gemma_quote, call.verbatim(shape, with_quote), gemma_quote);
  };
  call.append_call(frame, quoted);
}

}  // namespace

const Notation gemma4 = {.format = ToolFormat::gemma4,
                         .open = "<|tool_call>",
                         .close = "<tool_call|>",
                         .inner = {gemma_quote},
                         .read = read,
                         .write = write,
                         .add_rules = add_rules};

}  // namespace dunnock::chat
